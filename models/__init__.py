"""What a model is: geometry, images, bundles and their runtime. Only `nets` needs torch."""
