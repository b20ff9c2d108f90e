"""A lab is a site that has measured the model on its own slides, and has taught it through their review."""
