"""Whether a field is good enough to show a small parasite."""

import cv2
import numpy as np

from curvelens.models.errors import ImageError
from curvelens.models.images.decode import Pixels
from curvelens.serving.results import NO_COLOUR, Notice

SMALL_DIAMETER = 28
_DARK = 70
_BLURRED = 1.45
"""Sharp fields score 1.6 to 2.3. This is where a blur of about a twentieth of a cell, enough to hide a ring, ends."""
_COLOURLESS, _PALE = 0.07, 0.13
"""Real fields of five labs score 0.09 to 0.8, and grey or tinted ones up to 0.04. Faded to 0.14, fields kept 70% of
their flags under the model of release 0.3.0; to 0.09, a third; and to 0.05, a tenth."""


def inspect(sample: Pixels, diameter: float) -> list[Notice]:
    """List the warnings about a field, from crops of some of its cells and their diameter in the photo's pixels.

    A field without colour is refused: the model would count its cells and flag none.
    """
    if (colour := colour_contrast(sample)) < _COLOURLESS:
        raise ImageError(NO_COLOUR.message, code=NO_COLOUR.code)
    warnings = []
    if colour < _PALE:
        message = "The field has little colour. Check the stain, and the camera's saturation and filters."
        warnings.append(Notice(code="pale", message=message))
    if np.median(np.percentile(sample.max(axis=3), 90, axis=(1, 2))) < _DARK:
        warnings.append(Notice(code="dark", message="The field is dark. Turn the lamp up, or expose for longer."))
    if diameter < SMALL_DIAMETER:
        message = f"The cells are only {diameter:.0f} pixels wide. Use the oil objective, and send the photo unreduced."
        warnings.append(Notice(code="low_resolution", message=message))
    elif sharpness(sample) < _BLURRED:
        warnings.append(Notice(code="blurred", message="The field is blurred. Refocus, and hold the camera still."))
    return warnings


def colour_contrast(crops: Pixels) -> float:
    """Measure how much hue varies within a crop, relative to brightness: near 0 for a grey photo of any tint."""

    def one(crop: Pixels) -> float:
        # Averaged in blocks, which removes the false colour that JPEG leaves along edges.
        colours = cv2.resize(crop.astype(np.float32), (16, 16), interpolation=cv2.INTER_AREA).reshape(-1, 3)
        mean = colours.mean(axis=0) + 1e-3
        tint = mean / np.linalg.norm(mean)
        brightness = colours @ tint
        hue = colours - brightness[:, None] * tint
        return float(np.sqrt(np.square(hue).sum(axis=1).mean()) / (brightness.std() + 1e-3))

    return float(np.median([one(crop) for crop in crops]))


def sharpness(crops: Pixels) -> float:
    """Measure how much a blur flattens the cells' edges: 1 when they are blurred already, whatever the contrast."""

    def steepest(green: Pixels, sigma: float) -> float:
        smooth = cv2.GaussianBlur(green.astype(np.float32), (0, 0), sigma)
        return float(np.percentile(np.hypot(*np.gradient(smooth)), 97)) + 1e-3

    return float(np.median([steepest(crop[..., 1], 0.8) / steepest(crop[..., 1], 3) for crop in crops]))
