"""The cell detector's output maps, in CenterNet's style. A peak is a find, with its offset and size beside it."""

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

RED_CELL, CANDIDATE = 0, 1
"""The classes of finds. A candidate is a stained object or a doubtful cell, which counts only if it looks infected."""
THICK_FILM, _OBJECTS = 5, 4
"""Maps that follow the red cells' centres, offsets and log diameters. A detector from before format 3 lacks them."""

_SIDE_MULTIPLE = 16
_MARGIN = 16
_PEAK = 0.4  # The lowest heat that counts as a cell: a judgement, checked on validation fields.
_FAINTEST_OBJECT = 0.2  # Low, because a wrong candidate costs only the time to score it.
_CLOSEST = 0.45  # In diameters. Just under the half within which a find matches a mark.


def pad_field(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Frame a field in black, so that its edge looks like an eyepiece's rim."""
    bottom, right = (_MARGIN + -side % _SIDE_MULTIPLE for side in pixels.shape[:2])
    return np.asarray(cv2.copyMakeBorder(pixels, _MARGIN, bottom, _MARGIN, right, cv2.BORDER_CONSTANT), np.uint8)


def unpad_maps(maps: NDArray[np.float32], field: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Cut out the part of a padded field's maps that lies over the field. The detector is not trained on the frame."""
    rows, columns = (slice(_MARGIN // STRIDE, -(-(_MARGIN + side) // STRIDE)) for side in field.shape[:2])
    return maps[:, rows, columns]


def rotate_maps_180(maps: NDArray[np.float32]) -> NDArray[np.float32]:
    """Give the maps of the same field upside down."""
    turned = maps[:, ::-1, ::-1].copy()
    turned[1:3] *= -1
    return turned


def read_maps(maps: NDArray[np.float32]) -> Detections:
    """Decode each peak into a find: the red cells, and then any other object that might hold a parasite."""
    peaks = [_peaks(maps[0], _PEAK), *(_peaks(heat, _FAINTEST_OBJECT) for heat in maps[_OBJECTS : _OBJECTS + 1])]
    rows, columns, scores = map(np.concatenate, zip(*peaks, strict=True))
    class_id = np.where(np.arange(len(rows)) < len(peaks[0][0]), RED_CELL, CANDIDATE)
    dx, dy, log_diameter = maps[1:4, rows, columns]
    x, y = (columns + 0.5 + dx) * STRIDE, (rows + 0.5 + dy) * STRIDE
    circles = np.stack([x, y, CELL_DIAMETER * np.exp(log_diameter)], axis=1, dtype=np.float32)
    return Detections.around(circles[:, :2], circles[:, 2], scores, class_id)[_distinct(circles, maps.shape[1:])]


def _peaks(heat: NDArray[np.float32], lowest: float) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]:
    """Find the row, column and height of each local maximum, the highest first."""
    rows, columns = np.nonzero((heat >= lowest) & (heat == cv2.dilate(heat, np.ones((3, 3), np.uint8))))
    order = np.argsort(-heat[rows, columns], kind="stable")
    return rows[order], columns[order], heat[rows, columns][order]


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
