"""Finding the red cells in a field."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from curvelens.models.images.decode import Pixels
from curvelens.models.nets.finder import CellFinder
from curvelens.serving.malaria.fields.heatmaps import (
    CELL_DIAMETER,
    STRIDE,
    Circles,
    draw_maps,
    pad_field,
    read_maps,
    unpad_maps,
)
from curvelens.serving.malaria.synthetic.sampling import log_uniform
from curvelens.training.data.augment import degrade, recolour
from curvelens.training.tasks.malaria.data.fields import STORED_DIAMETER, Field
from curvelens.training.tasks.malaria.data.marks import match
from curvelens.training.tasks.malaria.data.outsiders import outsider
from curvelens.training.tasks.malaria.data.sources import Sources

Tile = tuple[Pixels, NDArray[np.float32], NDArray[np.float32]]
"""Pixels, the maps to learn, and how much each place on them counts."""

_TILE = 128
_TILES_PER_FIELD = 20
_SOURCE_DIAMETER = 28
_INFECTED_EMPHASIS = 5
_WHOLE = 0.45
"""A cell counts when its middle lies this many diameters inside the photo's edge and the eyepiece's rim."""
_NO_CELLS = np.zeros((0, 3), np.float32)
_Y, _X = np.mgrid[:_TILE, :_TILE].astype(np.float32) + 0.5
_AWAY_FROM_EDGE = np.pad(np.ones((_TILE // STRIDE - 4,) * 2, np.float32), 2)


class FinderTraining:
    def __init__(self, train: Sources, val: Sources) -> None:
        self.model = CellFinder()
        self._other_photos = train.other_photos
        pools = [*train.labs, train.mosaics]
        self._pools = [[field.scaled(_SOURCE_DIAMETER / STORED_DIAMETER) for field in pool] for pool in pools]
        shares = np.array([1.0 if pool[0].fully_marked else 0.35 for pool in pools])
        self._shares = shares / shares.sum()
        real = [field for lab in val.labs for field in lab]
        drawn = [] if any(field.fully_marked for field in real) else val.mosaics  # Precision needs every cell marked.
        self.val_fields = [field.scaled(CELL_DIAMETER / STORED_DIAMETER) for field in real + drawn]

    @property
    def epoch_size(self) -> int:
        return _TILES_PER_FIELD * sum(map(len, self._pools))

    def batch(self, indices: NDArray[np.int64], rng: Generator) -> Sequence[NDArray[Any]]:
        return [np.stack(column) for column in zip(*(self._tile(rng) for _ in indices), strict=True)]

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        pixels, wanted, weight = batch
        maps = self.model.raw_maps(pixels).float()
        nearness = binary_cross_entropy_with_logits(maps[:, 0], wanted[:, 0], weight)
        place_and_size = ((maps[:, 1:] - wanted[:, 1:]).abs() * maps.new_tensor([1, 1, 3]).view(3, 1, 1)).sum(dim=1)
        return nearness + 0.15 * (place_and_size * wanted[:, 0] * weight).mean()

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        device = next(self.model.parameters()).device
        matched = marked = right = claimed = 0
        for field in self.val_fields:
            maps = self.model(torch.tensor(pad_field(field.pixels)[None], device=device))[0].cpu().numpy()
            found = read_maps(unpad_maps(maps, field.pixels)).circles
            pairs = len(match(found, field.marks.circles[field.marks.red])[0])
            matched, marked = matched + pairs, marked + int(field.marks.red.sum())
            if field.fully_marked:
                right, claimed = right + pairs, claimed + len(found)
        recall, precision = matched / marked, right / claimed if claimed else 0.0
        return {"recall": recall, "precision": precision, "score": (recall + precision) / 2}

    def _tile(self, rng: Generator) -> Tile:
        pool = self._pools[rng.choice(len(self._pools), p=self._shares)]
        field = pool[rng.integers(len(pool))]
        if (kind := rng.random()) < 0.16:
            empty = outsider(self._other_photos, _TILE, rng) if kind < 0.09 else _far_out_of_scale(field, rng)
            return recolour(empty, 0.3, rng), draw_maps(_NO_CELLS, _TILE), _AWAY_FROM_EDGE
        pixels, circles, counted, infected = _view(field, rng)
        if rng.random() < 0.3:
            pixels, inside_rim = _through_eyepiece(pixels, circles, rng)
            counted &= inside_rim
        weight = _AWAY_FROM_EDGE
        if not field.drawn:  # A cell full of parasite is rare, looks like no other, and matters most.
            weight = weight * (1 + _INFECTED_EMPHASIS * _under(circles[infected]))
        if not field.fully_marked:  # Away from a mark, nobody has said whether there is a cell.
            weight = weight * _under(circles)
        pixels = degrade(recolour(_unevenly_lit(pixels, rng), 0.45 * rng.random(), rng), rng, blur=1.2)
        return pixels, draw_maps(circles[counted], _TILE), weight


def _view(field: Field, rng: Generator) -> tuple[Pixels, Circles, NDArray[np.bool_], NDArray[np.bool_]]:
    """A tile at a random place, angle and size; the marks near it; which of them count; and which are infected."""
    height, width = field.pixels.shape[:2]
    # Serving first looks at a few magnifications to learn the cells' size, and then at the best one.
    zoom = (log_uniform(rng, 17, 24) if rng.random() < 0.6 else log_uniform(rng, 10, 42)) / _SOURCE_DIAMETER
    angle = rng.uniform(0, 360) if rng.random() < 0.5 else 90.0 * rng.integers(4)
    matrix = cv2.getRotationMatrix2D((0, 0), angle, zoom) * [[rng.choice([-1, 1])], [1]]
    infected, middle = field.marks.infected, rng.uniform(0.1, 0.9, 2) * (width, height)
    if infected.any() and rng.random() < 0.4:
        middle = rng.choice(field.marks.circles[infected, :2]) + rng.uniform(-40, 40, 2) / zoom
    matrix[:, 2] = _TILE / 2 - matrix[:, :2] @ middle
    x, y, diameter = field.marks.circles.T
    centres = (field.marks.circles[:, :2] - 0.5) @ matrix[:, :2].T + matrix[:, 2] + 0.5
    circles = np.column_stack([centres, diameter * zoom]).astype(np.float32)
    whole = np.minimum.reduce([x, y, width - x, height - y]) > 0.8 * _WHOLE * diameter
    whole |= infected & (not field.drawn)
    near = (np.abs(centres - _TILE / 2) < _TILE / 2 + 10).all(axis=1)
    pixels = np.asarray(cv2.warpAffine(field.pixels, matrix, (_TILE, _TILE)), np.uint8)
    return pixels, circles[near], (whole & field.marks.red)[near], infected[near]


def _far_out_of_scale(field: Field, rng: Generator) -> Pixels:
    """Serving learns a photo's magnification from where the finder sees cells, so here it must see none."""
    if rng.random() < 0.25:
        x, y = rng.uniform(0.2, 0.8, 2) * field.pixels.shape[1::-1]
        return field.cut(x, y, _TILE * _SOURCE_DIAMETER / log_uniform(rng, 70, 200), _TILE, rng.uniform(0, 360))
    tiny = field.scaled(log_uniform(rng, 1.5, 6.5) / _SOURCE_DIAMETER).pixels
    pixels = np.pad(tiny, ((0, _TILE), (0, _TILE), (0, 0)), "symmetric")[:_TILE, :_TILE]
    if rng.random() < 0.5:
        pixels, _ = _through_eyepiece(pixels, _NO_CELLS, rng)
    return _unevenly_lit(np.ascontiguousarray(pixels), rng)


def _through_eyepiece(pixels: Pixels, circles: Circles, rng: Generator) -> tuple[Pixels, NDArray[np.bool_]]:
    radius, angle = log_uniform(rng, 80, 400), rng.uniform(0, 2 * np.pi)
    x, y = _TILE / 2 + (radius - rng.uniform(-10, 50)) * np.array([np.cos(angle), np.sin(angle)])
    light = (0.5 + (radius - np.hypot(_X - x, _Y - y)) / log_uniform(rng, 1, 10)).clip(0, 1)[..., None]
    surround = rng.uniform(0, 25) * rng.uniform(0.5, 1, 3)
    inside = radius - np.hypot(circles[:, 0] - x, circles[:, 1] - y) > _WHOLE * circles[:, 2]
    return (pixels * light + surround * (1 - light)).astype(np.uint8), inside


def _unevenly_lit(pixels: Pixels, rng: Generator) -> Pixels:
    corners = np.exp(rng.normal(0, 0.12, (2, 2, 1)) + rng.normal(0, 0.02, (2, 2, 3)) - rng.exponential(0.12))
    return np.asarray(
        cv2.multiply(pixels, cv2.resize(corners.astype(np.float32), (_TILE, _TILE)), dtype=cv2.CV_8U), np.uint8
    )


def _under(circles: Circles) -> NDArray[np.float32]:
    covered = np.zeros_like(_AWAY_FROM_EDGE)
    for x, y, diameter in (circles / STRIDE).tolist():
        cv2.circle(covered, (int(x), int(y)), round(0.45 * diameter), 1.0, cv2.FILLED)
    return covered
