"""Cutting single cells out of a field, in the photo's own colours."""

import numpy as np
from PIL import Image

from curvelens.models.images.decode import Pixels
from curvelens.serving.malaria.fields.heatmaps import CROP_RATIO, Circles


def cut_cell(image: Image.Image, x: float, y: float, diameter: float, size: int) -> Image.Image:
    """Cut the square around a cell. What lies outside the photo is black."""
    side = max(1, round(CROP_RATIO * diameter))
    left, top = round(x - side / 2), round(y - side / 2)
    return image.crop((left, top, left + side, top + side)).resize((size, size), Image.Resampling.BILINEAR)


def cut_cells(image: Image.Image, circles: Circles, size: int) -> Pixels:
    return np.stack([np.asarray(cut_cell(image, x, y, diameter, size)) for x, y, diameter in circles.tolist()])
