"""Decoding image files into the 8-bit RGB pixels that a graph takes."""
