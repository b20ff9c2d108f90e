"""Reading the TIFFs of cameras, scanners and microscopes. It is imported lazily, since tifffile loads slowly."""
