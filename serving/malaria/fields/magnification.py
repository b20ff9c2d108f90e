"""Finding the red cells in a photo of unknown magnification."""

import math

import numpy as np
from PIL import Image

from curvelens.models.bundle.runtime import Session
from curvelens.models.errors import ImageError
from curvelens.serving.inference.detections import Detections
from curvelens.serving.malaria.fields.detection import detect_cells
from curvelens.serving.malaria.fields.heatmaps import CELL_DIAMETER, RED_CELL, THICK_FILM, pad_field, unpad_maps

Box = tuple[float, float, float, float]

MAX_FIELD_AREA = 15_000
"""In squares of one cell's diameter."""

_SMALLEST_DIAMETER = 10
_MAGNIFICATION_STEP = 1.15
_PROBE_ACROSS = 9
_THICK_FILM_SIDE = 300  # About the middle of the sizes at which training shows thick films.
_CELLS_ACROSS = (4.5, 11, 27, 66, 160)
"""Magnifications to try, as cells across the field. The detector copes with half to twice its best size."""


def lit_box(image: Image.Image) -> Box:
    """Find the part of a photo inside the eyepiece's black surround."""
    step = max(1, min(image.size) // 96)
    width, height = max(1, image.width // step), max(1, image.height // step)
    brightness = np.asarray(image.resize((width, height), Image.Resampling.NEAREST)).max(axis=2)
    lit = brightness >= 0.25 * np.percentile(brightness, 98)
    columns, rows = np.flatnonzero(lit.any(axis=0)), np.flatnonzero(lit.any(axis=1))
    left, right = np.clip([columns[0] - 1, columns[-1] + 2], 0, width) / width * image.width
    top, bottom = np.clip([rows[0] - 1, rows[-1] + 2], 0, height) / height * image.height
    return left, top, right, bottom


def locate_cells(detector: Session, image: Image.Image) -> Detections | None:
    """Detect the red cells, in the image's pixels. Return None if no magnification shows any."""
    box = lit_box(image)
    if (diameter := _probe(detector, image, box)) is None:
        return None
    found = _find(detector, image, box, _rounded(diameter, box))
    if (red := found[found.class_id == RED_CELL]) and not 0.8 < (
        measured := float(np.median(red.diameters))
    ) / diameter < 1.25:
        return _find(detector, image, box, _rounded(measured, box))
    return found


def is_thick_film(detector: Session, image: Image.Image) -> bool:
    """Say whether the detector takes most of the field for a thick film, in which the red cells are lysed."""
    box = lit_box(image)
    width, height = box[2] - box[0], box[3] - box[1]
    zoom = min(_THICK_FILM_SIDE / min(width, height), 3 * _THICK_FILM_SIDE / max(width, height))
    view = np.asarray(image.resize((math.ceil(width * zoom), math.ceil(height * zoom)), box=box, reducing_gap=1.5))
    maps = unpad_maps(detector.run(pad_field(view)[None])["maps"][0], view)
    return len(maps) > THICK_FILM and bool(maps[THICK_FILM].mean() > 0.5)


def _rounded(diameter: float, box: Box) -> float:
    """Round to one of a few magnifications, so that a slightly different estimate seldom shifts the detector's grid."""
    side = math.sqrt(_area(box))
    return side * _MAGNIFICATION_STEP ** round(math.log(diameter / side, _MAGNIFICATION_STEP))


def _probe(detector: Session, image: Image.Image, box: Box) -> float | None:
    """Estimate the cells' diameter, from the magnification at which they cover most of a central window."""
    left, top, right, bottom = box
    x, y, shorter = (left + right) / 2, (top + bottom) / 2, min(right - left, bottom - top)
    best_cover, best_diameter = 0.0, None
    for guess in (shorter / across for across in _CELLS_ACROSS):
        if guess < _SMALLEST_DIAMETER:
            break
        reach = _PROBE_ACROSS * guess / 2
        window = (max(left, x - reach), max(top, y - reach), min(right, x + reach), min(bottom, y + reach))
        found = _find(detector, image, window, guess, augmented=False)
        if len(found := found[found.class_id == RED_CELL]) < 2:
            continue
        diameter = float(np.median(found.diameters))
        if (cover := float(found.confidence.sum()) * diameter**2 / _area(window)) > best_cover:
            best_cover, best_diameter = cover, diameter
    return best_diameter


def _find(detector: Session, image: Image.Image, box: Box, diameter: float, *, augmented: bool = True) -> Detections:
    if _area(box) > MAX_FIELD_AREA * diameter**2:
        message = f"The picture has room for over {MAX_FIELD_AREA:,} cells. Send single fields at a higher power."
        raise ImageError(message, code="image_too_large")
    corner, extent = np.array(box[:2]), np.array(box[2:]) - box[:2]
    width, height = np.ceil(extent * CELL_DIAMETER / diameter).astype(int).tolist()
    view = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR, box, reducing_gap=1.5))
    return detect_cells(detector, view, augmented=augmented).mapped(extent / (width, height), corner)


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])
