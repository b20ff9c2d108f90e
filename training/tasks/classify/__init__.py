"""Image classification on the sphere, the ball or a flat control."""
