"""Cropping an image to a box."""

import math

from PIL import Image

type Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the upright image's size."""


def crop(image: Image.Image, box: Box | None) -> Image.Image:
    """Return the part of the image within the box, which is at least one pixel. With no box, return the image."""
    if box is None:
        return image
    left, top, right, bottom = (round(fraction * side, 6) for fraction, side in zip(box, 2 * image.size, strict=True))
    return image.crop((int(left), int(top), max(math.ceil(right), int(left) + 1), max(math.ceil(bottom), int(top) + 1)))
