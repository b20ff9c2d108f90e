"""Labs: what a site has measured about the model on its own slides."""
