"""Compositing a transparent image on a background that leaves it visible."""

import cv2
import numpy as np
from PIL import Image

BLACK = 0
_BACKGROUNDS = (BLACK, 255, 128)  # Black comes first, since the cell models were trained on cells cut out on black.
_TOLERANCE = 20  # An outline pixel within this many levels of the background counts as hidden. It is a judgement.
_MOST_HIDDEN = 1 / 3  # This is a judgement too.


def flattened(image: Image.Image) -> Image.Image:
    """Composite an image that has transparency on its `background`."""
    layer = image.convert("RGBA")
    flat = Image.new("RGB", layer.size, (background(layer),) * 3)
    flat.paste(layer, mask=layer)
    return flat


def background(layer: Image.Image) -> int:
    """Choose the first of black, white and grey that hides less than a third of an RGBA image's outline."""
    alpha = np.asarray(layer.getchannel("A"))
    if (least := int(alpha.min())) == (most := int(alpha.max())):
        return BLACK
    solid = (alpha > (least + most) // 2).view(np.uint8)
    outline = np.asarray(layer)[solid > cv2.erode(solid, np.ones((3, 3), np.uint8))][:, :3].astype(np.int16)
    hidden = {level: np.mean(np.abs(outline - level).max(axis=1) <= _TOLERANCE) for level in _BACKGROUNDS}
    return next((level for level in _BACKGROUNDS if hidden[level] < _MOST_HIDDEN), min(hidden, key=hidden.__getitem__))
