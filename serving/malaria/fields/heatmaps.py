"""How the cell finder's maps encode cells. Training draws these maps and serving reads them."""

import cv2
import numpy as np
from numpy.typing import NDArray

Circles = NDArray[np.float32]
"""One row per cell: x, y and diameter, in pixels whose top left corner is (0, 0)."""

STRIDE = 4
CELL_DIAMETER = 20.0
"""The size at which the finder sees cells best."""
CROP_RATIO = 1.3
"""The side of the square that the cell model is shown, in cell diameters."""

_SIDE_MULTIPLE = 16
_MARGIN = 16
_PEAK = 0.4
_PEAK_WIDTH = 0.2
_CLOSEST = 0.45


def pad_field(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Frame a field in black, so that its edge looks like an eyepiece's rim."""
    bottom, right = (_MARGIN + -side % _SIDE_MULTIPLE for side in pixels.shape[:2])
    return np.asarray(cv2.copyMakeBorder(pixels, _MARGIN, bottom, _MARGIN, right, cv2.BORDER_CONSTANT), np.uint8)


def unpad_maps(maps: NDArray[np.float32], field: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The part of a padded field's maps that lies over the field. The finder is never taught the frame's edge."""
    rows, columns = (slice(_MARGIN // STRIDE, -(-(_MARGIN + side) // STRIDE)) for side in field.shape[:2])
    return maps[:, rows, columns]


def draw_maps(circles: Circles, side: int) -> NDArray[np.float32]:
    """For each place on the map: nearness to the nearest cell's centre, the way there, and its log diameter."""
    centres = (np.arange(side // STRIDE, dtype=np.float32) + 0.5) * STRIDE
    if not len(circles):
        return np.zeros((4, len(centres), len(centres)), np.float32)
    x, y, diameter = circles.T
    squared = (x - centres[None, :, None]) ** 2 + (y - centres[:, None, None]) ** 2
    nearest = squared.argmin(axis=2)
    dx, dy = x[nearest] - centres[None, :], y[nearest] - centres[:, None]
    nearness = np.exp(-(dx**2 + dy**2) / (2 * (_PEAK_WIDTH * np.median(diameter)) ** 2))
    return np.stack([nearness, dx / STRIDE, dy / STRIDE, np.log(diameter[nearest] / CELL_DIAMETER)], dtype=np.float32)


def turn_maps_round(maps: NDArray[np.float32]) -> NDArray[np.float32]:
    """The maps of the same field upside down."""
    return maps[:, ::-1, ::-1] * np.array([1, -1, -1, 1], np.float32)[:, None, None]


def read_maps(maps: NDArray[np.float32]) -> tuple[Circles, NDArray[np.float32]]:
    """The cells on a map, and how sure each is, the surest first."""
    nearness = maps[0]
    rows, columns = np.nonzero((nearness >= _PEAK) & (nearness == cv2.dilate(nearness, np.ones((3, 3), np.uint8))))
    order = np.argsort(-nearness[rows, columns], kind="stable")
    rows, columns = rows[order], columns[order]
    scores, dx, dy, log_diameter = maps[:, rows, columns]
    x, y = (columns + 0.5 + dx) * STRIDE, (rows + 0.5 + dy) * STRIDE
    circles = np.stack([x, y, CELL_DIAMETER * np.exp(log_diameter)], axis=1, dtype=np.float32)
    distinct = _distinct(circles, maps.shape[1:])
    return circles[distinct], scores[distinct]


def _distinct(circles: Circles, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """A long cell can raise two peaks. Each cell claims the ground around its centre from those after it."""
    claimed = np.zeros((shape[0] * STRIDE, shape[1] * STRIDE), np.uint8)
    keep = np.zeros(len(circles), bool)
    centres = circles[:, :2].clip(0, np.array(claimed.shape[::-1]) - 1).astype(int).tolist()
    for index, (x, y) in enumerate(centres):
        if not claimed[y, x]:
            keep[index] = True
            cv2.circle(claimed, (x, y), round(_CLOSEST * float(circles[index, 2])), 1, cv2.FILLED)
    return keep
