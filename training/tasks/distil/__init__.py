"""Knowledge distillation of a classifier or an encoder into a smaller net."""
