"""The cell detector's output maps, in CenterNet's style. Training draws them, and serving decodes them."""

import cv2
import numpy as np
from numpy.typing import NDArray

from curvelens.serving.inference.detections import Detections

Circles = NDArray[np.float32]
"""One row per cell: x, y and diameter, in pixels whose top left corner is (0, 0)."""

STRIDE = 4
CELL_DIAMETER = 20.0
"""The size, in pixels, at which the detector was mostly trained to see cells."""
CROP_RATIO = 1.3
"""The side of the square that the cell model is shown, in cell diameters."""

_SIDE_MULTIPLE = 16
_MARGIN = 16
_PEAK = 0.4  # The lowest heat that counts as a cell: a judgement, checked on validation fields.
_PEAK_WIDTH = 0.2  # The Gaussian's deviation, in diameters.
_CLOSEST = 0.45  # In diameters. Just under the half within which a find matches a mark.


def pad_field(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Frame a field in black, so that its edge looks like an eyepiece's rim."""
    bottom, right = (_MARGIN + -side % _SIDE_MULTIPLE for side in pixels.shape[:2])
    return np.asarray(cv2.copyMakeBorder(pixels, _MARGIN, bottom, _MARGIN, right, cv2.BORDER_CONSTANT), np.uint8)


def unpad_maps(maps: NDArray[np.float32], field: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Cut out the part of a padded field's maps that lies over the field. The detector is not trained on the frame."""
    rows, columns = (slice(_MARGIN // STRIDE, -(-(_MARGIN + side) // STRIDE)) for side in field.shape[:2])
    return maps[:, rows, columns]


def draw_maps(circles: Circles, side: int) -> NDArray[np.float32]:
    """Draw the training target: a Gaussian at each centre, the offset to the nearest one, and its log diameter."""
    centres = (np.arange(side // STRIDE, dtype=np.float32) + 0.5) * STRIDE
    if not len(circles):
        return np.zeros((4, len(centres), len(centres)), np.float32)
    x, y, diameter = circles.T
    squared = (x - centres[None, :, None]) ** 2 + (y - centres[:, None, None]) ** 2
    nearest = squared.argmin(axis=2)
    dx, dy = x[nearest] - centres[None, :], y[nearest] - centres[:, None]
    heat = np.exp(-(dx**2 + dy**2) / (2 * (_PEAK_WIDTH * np.median(diameter)) ** 2))
    return np.stack([heat, dx / STRIDE, dy / STRIDE, np.log(diameter[nearest] / CELL_DIAMETER)], dtype=np.float32)


def rotate_maps_180(maps: NDArray[np.float32]) -> NDArray[np.float32]:
    """Give the maps of the same field upside down."""
    return maps[:, ::-1, ::-1] * np.array([1, -1, -1, 1], np.float32)[:, None, None]


def read_maps(maps: NDArray[np.float32]) -> Detections:
    """Decode each peak of the heatmap into a cell, the most confident first."""
    heat = maps[0]
    rows, columns = np.nonzero((heat >= _PEAK) & (heat == cv2.dilate(heat, np.ones((3, 3), np.uint8))))
    order = np.argsort(-heat[rows, columns], kind="stable")
    rows, columns = rows[order], columns[order]
    scores, dx, dy, log_diameter = maps[:, rows, columns]
    x, y = (columns + 0.5 + dx) * STRIDE, (rows + 0.5 + dy) * STRIDE
    circles = np.stack([x, y, CELL_DIAMETER * np.exp(log_diameter)], axis=1, dtype=np.float32)
    return Detections.around(circles[:, :2], circles[:, 2], scores)[_distinct(circles, maps.shape[1:])]


def _distinct(circles: Circles, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Suppress each peak that lies close to a more confident one, since a long cell can raise two."""
    claimed = np.zeros((shape[0] * STRIDE, shape[1] * STRIDE), np.uint8)
    keep = np.zeros(len(circles), bool)
    centres = circles[:, :2].clip(0, np.array(claimed.shape[::-1]) - 1).astype(int).tolist()
    for index, (x, y) in enumerate(centres):
        if not claimed[y, x]:
            keep[index] = True
            cv2.circle(claimed, (x, y), round(_CLOSEST * float(circles[index, 2])), 1, cv2.FILLED)
    return keep
