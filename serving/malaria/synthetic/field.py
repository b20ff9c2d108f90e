"""Drawing a wholly synthetic field of a thin smear."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from curvelens.models.images.decode import Pixels
from curvelens.serving.malaria.fields.heatmaps import Circles
from curvelens.serving.malaria.synthetic import stamps

_DIAMETER = 54
_LAMP = (236, 229, 232)
_EOSIN = np.array([0.16, 0.4, 0.27], np.float32)
_Y, _X = np.mgrid[-40:40, -40:40] + 0.5


@dataclass(frozen=True)
class DrawnField:
    pixels: Pixels
    circles: Circles  # The infected cells come first.


def draw_field(rng: Generator, *, infected: int = 0, width: int = 1200, height: int = 900) -> DrawnField:
    pixels = np.full((height, width, 3), _LAMP, np.uint8)
    inner = (width - 1.2 * _DIAMETER, height - 1.2 * _DIAMETER)
    centres = scatter(0.6 * _DIAMETER + rng.uniform(0, inner, (width * height // 1500, 2)), 1.03 * _DIAMETER)
    diameters = _DIAMETER * rng.uniform(0.92, 1.08, len(centres))
    for (x, y), diameter in zip(centres, diameters, strict=True):
        stamps.press(pixels, _red_cell(diameter, rng), x, y)
    for centre in centres[:infected]:
        stamps.press(pixels, stamps.ring(rng), *(centre + rng.uniform(-7, 7, 2)))
    for x, y in gaps(rng.uniform(0, (width, height), (40, 2)), centres, 0.7 * _DIAMETER):
        stamps.press(pixels, 0.5 * stamps.platelet(rng).clip(0), x, y)
    photo = cv2.GaussianBlur(pixels, (0, 0), 0.7) + rng.normal(0, 1.2, (height, width, 1))
    return DrawnField(photo.clip(0, 255).astype(np.uint8), np.column_stack([centres, diameters]).astype(np.float32))


def scatter(candidates: NDArray[np.float64], closest: float) -> NDArray[np.float64]:
    """Sample a Poisson disc by dart throwing: keep each candidate at least `closest` from those kept before it."""
    centres = candidates[:1]
    for candidate in candidates[1:]:
        if np.hypot(*(centres - candidate).T).min() >= closest:
            centres = np.vstack([centres, candidate])
    return centres


def gaps(places: NDArray[np.float64], centres: NDArray[np.float64], clearance: float) -> NDArray[np.float64]:
    """Return the places that are farther than `clearance` from every centre."""
    clear: NDArray[np.bool_] = np.linalg.norm(places[:, None] - centres, axis=2).min(axis=1) > clearance
    return places[clear]


def _red_cell(diameter: float, rng: Generator) -> stamps.Stamp:
    """Draw a nearly round disc, pale in the middle where the cell is thin."""
    angle = np.arctan2(_Y, _X)
    outline = 1 + sum(rng.uniform(0, 0.1) / lobes * np.cos(lobes * angle + rng.uniform(0, 6)) for lobes in (2, 3, 5))
    reach = np.hypot(_X, _Y) / (diameter / 2 * outline)
    thickness = (0.5 + 11 * (1 - reach)).clip(0, 1) * (1 - rng.uniform(0.3, 0.65) * np.exp(-((reach / 0.45) ** 2)))
    return np.asarray(thickness[..., None] * _EOSIN * rng.uniform(0.9, 1.1), np.float32)
