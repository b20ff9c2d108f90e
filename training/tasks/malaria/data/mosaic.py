"""Whole fields laid out from cut-out cells, under stains and lamps that none of the labs has."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from curvelens.models.images.decode import Pixels
from curvelens.serving.malaria.fields.stain import DIAMETER
from curvelens.serving.malaria.synthetic import stamps
from curvelens.serving.malaria.synthetic.field import gaps, scatter
from curvelens.serving.malaria.synthetic.sampling import log_uniform
from curvelens.training.tasks.malaria.data.cutouts import Cutouts, density
from curvelens.training.tasks.malaria.data.fields import Field
from curvelens.training.tasks.malaria.data.marks import HEALTHY, INFECTED, Marks

_SIDE = 480
_PATCH = 96
_Y, _X = np.mgrid[:_PATCH, :_PATCH].astype(np.float32) - (_PATCH - 1) / 2
_RADIUS, _ANGLE = np.hypot(_X, _Y), np.arctan2(_Y, _X)


def mosaics(cutouts: Cutouts, rng: Generator) -> list[Field]:
    """Fields that together hold each believable cut-out once."""
    waiting = rng.permutation(np.flatnonzero(cutouts.believable))
    fields = []
    while len(waiting):
        centres = _scatter(rng)[: len(waiting)]
        chosen, waiting = waiting[: len(centres)], waiting[len(centres) :]
        pixels, diameters = _paint(cutouts.images.inputs[chosen], centres, rng)
        labels = np.where(cutouts.infected[chosen], INFECTED[0], HEALTHY)
        fields.append(
            Field(pixels, Marks(np.column_stack([centres, diameters]).astype(np.float32), labels), drawn=True)
        )
    return fields


def _scatter(rng: Generator) -> NDArray[np.float64]:
    """Centres from a sparse film to a crowded one, whose cells touch and overlap."""
    closest = DIAMETER * rng.uniform(0.72, 1.05)
    return scatter(rng.uniform(0, _SIDE - 1, (int(log_uniform(rng, 40, 1500)), 2)), closest).round()


def _paint(cutouts: Pixels, centres: NDArray[np.float64], rng: Generator) -> tuple[Pixels, list[float]]:
    stain = log_uniform(rng, 0.15, 1.1) * np.array([rng.uniform(0.1, 0.9), 1, rng.uniform(0.15, 1.1)], np.float32)
    pallor, rim, overlap = rng.uniform(-0.3, 0.9), rng.uniform(-0.1, 0.15), rng.uniform(0.1, 0.9)
    crenation = rng.uniform(0.03, 0.08) * (rng.random() < 0.15)
    canvas = np.zeros((_SIDE + _PATCH, _SIDE + _PATCH, 3), np.float32)
    diameters = []
    for cutout, (x, y) in zip(cutouts, centres.astype(int), strict=True):
        diameters.append(DIAMETER * float(np.exp(np.clip(rng.normal(0, 0.08), -0.2, 0.2))))
        marks, body, reach = _cell(cutout, diameters[-1], crenation, rng)
        thickness = 1 - max(pallor * rng.uniform(0.3, 1), 0) * np.exp(-((reach / rng.uniform(0.35, 0.6)) ** 2))
        thickness += 3 * crenation * cv2.resize(rng.standard_normal((16, 16), np.float32), (_PATCH, _PATCH))
        cell = (thickness[..., None] * stain * np.float32(rng.uniform(0.85, 1.15)) + marks) * body[..., None]
        cell += (4 * body * (1 - body) * rim)[..., None]
        below = canvas[y : y + _PATCH, x : x + _PATCH]
        below += cell - (1 - overlap) * np.minimum(below, cell).clip(0)

    lamp = rng.uniform(170, 250) * np.exp(-rng.uniform(0, 0.3, 3) * rng.random())
    inner = slice(_PATCH // 2, _PATCH // 2 + _SIDE)
    pixels = (lamp * np.exp(-canvas[inner, inner])).clip(0, 255).astype(np.uint8)
    _litter(pixels, centres, rng)
    return pixels, diameters


def _cell(
    cutout: Pixels, diameter: float, crenation: float, rng: Generator
) -> tuple[stamps.Stamp, NDArray[np.float32], NDArray[np.float32]]:
    """A cell's marks, its soft outline, and each pixel's distance from its middle in radii.

    Cuts are ragged more often around parasites, so the outline is made whole: else it would give the label away.
    """
    middle = (len(cutout) - 1) / 2
    matrix = cv2.getRotationMatrix2D((middle, middle), rng.uniform(0, 360), 1.08 * diameter / len(cutout))
    stretch = np.exp(np.clip(rng.normal(0, 0.09), -0.25, 0.25))
    matrix[:, :2] *= (stretch, 1 / stretch)
    matrix[:, 2] = (_PATCH - 1) / 2 - matrix[:, :2] @ (middle, middle)
    marks, mask = (cv2.warpAffine(layer, matrix, (_PATCH, _PATCH)) for layer in density(cutout))

    lobes = 1 + 0.04 * np.cos(3 * _ANGLE + rng.uniform(0, 6)) + crenation * np.cos(rng.integers(9, 17) * _ANGLE)
    reach = _RADIUS / (diameter / 2 * lobes)
    whole = cv2.GaussianBlur(np.maximum(mask, reach < 0.92), (0, 0), 1.5) > 0.4
    body = cv2.GaussianBlur(whole.astype(np.float32), (0, 0), rng.uniform(0.7, 1.4))
    return np.asarray(marks, np.float32), np.asarray(body, np.float32), reach.astype(np.float32)


def _litter(pixels: Pixels, centres: NDArray[np.float64], rng: Generator) -> None:
    """Platelets, debris and perhaps a white cell, in the gaps between the red cells."""
    places = rng.uniform(0, _SIDE, (150, 2))
    for x, y in gaps(places, centres, 0.55 * DIAMETER)[: rng.integers(12)]:
        stamps.press(pixels, stamps.platelet(rng) if rng.random() < 0.6 else stamps.debris(rng), x, y)
    for x, y in gaps(places, centres, DIAMETER)[-1:]:
        stamps.press(pixels, stamps.white_cell(rng), x, y)
