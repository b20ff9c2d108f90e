"""A lab is a site that has measured the model on its own slides."""
