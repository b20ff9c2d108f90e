"""Whether a field is good enough to show a small parasite."""

import cv2
import numpy as np

from curvelens.models.images.decode import Pixels
from curvelens.serving.results import Notice

SMALL_DIAMETER = 28
_DARK = 70
_BLURRED = 1.45
"""Sharp fields score 1.6 to 2.3. This is where a blur of about a twentieth of a cell, enough to hide a ring, ends."""
_SAMPLE = 24


def inspect(crops: Pixels, diameter: float) -> list[Notice]:
    """Warnings about a field, from the crops of its cells and their diameter in the photo's pixels."""
    sample = crops[:: max(1, len(crops) // _SAMPLE)]
    warnings = []
    if np.median(np.percentile(sample.max(axis=3), 90, axis=(1, 2))) < _DARK:
        warnings.append(Notice(code="dark", message="The field is dark. Turn the lamp up, or expose for longer."))
    if diameter < SMALL_DIAMETER:
        message = f"The cells are only {diameter:.0f} pixels wide. Use the oil objective, and send the photo unreduced."
        warnings.append(Notice(code="low_resolution", message=message))
    elif sharpness(sample) < _BLURRED:
        warnings.append(Notice(code="blurred", message="The field is blurred. Refocus, and hold the camera still."))
    return warnings


def sharpness(crops: Pixels) -> float:
    """How much a blur flattens the cells' edges: 1 when they are blurred already, whatever the contrast."""

    def steepest(green: Pixels, sigma: float) -> float:
        smooth = cv2.GaussianBlur(green.astype(np.float32), (0, 0), sigma)
        return float(np.percentile(np.hypot(*np.gradient(smooth)), 97)) + 1e-3

    return float(np.median([steepest(crop[..., 1], 0.8) / steepest(crop[..., 1], 3) for crop in crops]))
