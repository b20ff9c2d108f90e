"""TIFF files, as cameras, scanners and microscope software write them. Importing tifffile takes a while."""
