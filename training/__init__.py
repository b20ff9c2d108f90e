"""Data, tasks, the training loop, export and evaluation."""
