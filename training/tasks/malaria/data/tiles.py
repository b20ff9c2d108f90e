"""Training tiles for the cell detector, with the maps that it should give for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize, pad
from torch.nn.utils.rnn import pad_sequence

from curvelens.serving.malaria.fields.heatmaps import CELL_DIAMETER, STRIDE
from curvelens.serving.malaria.fields.stain import BLACK_LEVEL, DIAMETER
from curvelens.training.tasks.malaria.data.atlas import Atlas, grid, transformed
from curvelens.training.tasks.malaria.data.augmentation import Draws, degraded, inclusions, restained, to_pixels
from curvelens.training.tasks.malaria.data.fields import Field
from curvelens.training.tasks.malaria.data.marks import PLATELET, WHITE_CELL

SIDE = 128
SOURCE_DIAMETER = 28

_FAR = 1e5
_MOST_MARKS = 160  # In one tile, at the lowest magnification.
_PEAK_WIDTH = 0.2  # The Gaussian's deviation, in diameters.
_WHOLE = 0.36  # A red cell counts when its middle lies this many diameters inside the photo's edge and the rim.
_STAINED_WEIGHT = 5  # A cell full of parasite is rare, looks like no other, and matters most.
_UNMARKED_WEIGHT = 0.15  # Away from the marks of a partly marked field, there is probably no cell.
_X, _Y, _DIAMETER, _RED, _STAINED = range(5)


class Pool(NamedTuple):
    """Fields of one kind, at `SOURCE_DIAMETER`, and their share of the tiles."""

    fields: Sequence[Field]
    share: float
    thick: bool = False


class Tiles(NamedTuple):
    pixels: Tensor
    maps: Tensor
    weights: Tensor
    """How much each place counts, for the map of red cells and for the map of all objects."""


def shrunk(fields: Sequence[Field]) -> list[Field]:
    return [field.scaled(SOURCE_DIAMETER / DIAMETER) for field in fields]


class TileSampler:
    """Cuts tiles at random poses and magnifications, stains them anew, and pastes in parasites from other fields."""

    def __init__(self, pools: Sequence[Pool], device: torch.device) -> None:
        fields = [field for pool in pools for field in pool.fields]
        self._atlas, self._device = Atlas(fields, device), device
        facts = [
            (pool.share / len(pool.fields), pool.thick, each.fully_marked) for pool in pools for each in pool.fields
        ]
        self._shares, self._thick, self._fully_marked = torch.tensor(facts, device=device).T
        tables = [torch.from_numpy(_mark_table(field)) for field in fields]
        self._marks = pad_sequence(tables, batch_first=True, padding_value=-_FAR).to(device)
        parasites = [
            (place, x, y)
            for place, field in enumerate(fields)
            for x, y, _ in field.marks.circles[field.marks.infected].tolist()
        ]
        real = [each for each in parasites if not fields[each[0]].drawn]
        self._parasites = torch.tensor(real or parasites, device=device)

    def sample(self, count: int) -> Tiles:
        draws, points = Draws(count, self._device), grid(SIDE, self._device)
        fields = torch.multinomial(self._shares, count, replacement=True)
        # Serving first tries a few magnifications to learn the cells' size, so far too large a cell must give nothing.
        size = torch.where(draws.chance(0.65), draws.log_uniform(17, 24), draws.log_uniform(10, 42))
        size = torch.where(too_large := draws.chance(0.03), draws.log_uniform(70, 200), size)
        poses = draws.poses(SOURCE_DIAMETER / size, draws.normal(0.08).exp())
        centres = draws.uniform(0.1, 0.9, 2).flatten(1) * self._atlas.sizes[fields]
        density, inside = self._atlas.views(fields, transformed(points, poses, centres))
        marks = self._marks_in_view(fields, poses, centres, size.flatten())
        marks[..., :2] = torch.where(too_large.view(-1, 1, 1), _FAR, marks[..., :2])

        is_thin_film = (self._marks[fields, 0, _X] > -_FAR).view(-1, 1, 1, 1) & ~too_large
        parasite, its_mark = self._pasted_parasite(draws, size, is_thin_film & draws.chance(0.5), inside)
        density, marks = density + parasite, torch.cat([marks, its_mark], dim=1)
        stained, _ = restained(density, self._atlas.cell_densities[fields], draws)
        density = torch.where(draws.chance(0.75), stained, density) * draws.log_uniform(0.7, 1.4)
        lamp = draws.uniform(120, 265) * (-draws.uniform(0, 0.35, 3) * draws.uniform(0, 1)).exp()
        levels = lamp * (-degraded(density, draws, most_blur=1.1)).exp() - BLACK_LEVEL

        light, marks = _eyepiece(marks, points, draws)
        levels = torch.lerp(draws.uniform(0, 25) * draws.uniform(0.5, 1, 3), levels, light) * inside
        maps, weights = self._targets(marks, size, fields)
        lit = (light * inside)[..., STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE]
        return Tiles(to_pixels(levels), torch.cat([maps, self._thick[fields].view(-1, 1, 1, 1) * lit], dim=1), weights)

    def _marks_in_view(self, fields: Tensor, poses: Tensor, centres: Tensor, size: Tensor) -> Tensor:
        marks = self._marks[fields]
        marks[..., :2] = (marks[..., :2] - centres[:, None]) @ torch.linalg.inv_ex(poses).inverse.mT
        marks[..., _DIAMETER] *= size[:, None] / SOURCE_DIAMETER
        nearest = marks[..., :2].abs().amax(dim=-1).topk(min(_MOST_MARKS, marks.shape[1]), largest=False).indices
        marks = marks.take_along_dim(nearest[..., None], dim=1)
        marks[..., _DIAMETER:] = marks[..., _DIAMETER:].clamp(min=0)
        return marks

    def _pasted_parasite(self, draws: Draws, size: Tensor, wanted: Tensor, lit: Tensor) -> tuple[Tensor, Tensor]:
        """Cut a parasite without its cell, as a late stage or, stretched, a crescent looks. Also give its mark."""
        donors = self._parasites[torch.randint(len(self._parasites), (draws.count,), device=self._device)]
        fields, place = donors[:, 0].long(), draws.uniform(-45, 45, 2).view(-1, 1, 1, 2)
        poses = draws.poses(SOURCE_DIAMETER / size * draws.log_uniform(0.8, 1.4), draws.log_uniform(1, 1.7))
        points = transformed(grid(SIDE, self._device) - place, poses, donors[:, 1:])
        density, inside = self._atlas.views(fields, points)
        reach = (points - donors[:, None, None, 1:]).norm(dim=-1)[:, None] / SOURCE_DIAMETER
        disc = ((0.6 - reach) / 0.1).clamp(0, 1) * inside * lit
        parasite = inclusions(density, self._atlas.cell_densities[fields]) * disc * draws.log_uniform(1, 2.2)
        # A small ring that lies in no cell is no object to look for.
        wanted = wanted & (parasite.clamp(min=0).sum((1, 2, 3), True) > 0.45 * size**2)
        centre = torch.where(wanted, place, _FAR).view(-1, 2)
        rest = torch.cat([size, torch.zeros_like(size), torch.ones_like(size)], dim=1).flatten(1)
        return parasite * wanted, torch.cat([centre, rest], dim=1)[:, None]

    def _targets(self, marks: Tensor, size: Tensor, fields: Tensor) -> tuple[Tensor, Tensor]:
        places = (grid(SIDE // STRIDE, self._device) * STRIDE).view(1, -1, 2)
        dx, dy = (marks[:, None, :, axis] - places[..., axis, None] for axis in (_X, _Y))
        squared = (dx**2 + dy**2) / size.view(-1, 1, 1) ** 2
        to_any, nearest = squared.min(dim=-1)
        to_red, to_stained = ((squared + _FAR * (1 - marks[:, None, :, kind])).amin(-1) for kind in (_RED, _STAINED))
        own = marks.take_along_dim(nearest[..., None], dim=1)
        offset = ((own[..., :2] - places) / STRIDE).clamp(-SIDE, SIDE)
        red, objects = ((-each / (2 * _PEAK_WIDTH**2)).exp() for each in (to_red, to_any))
        log_size = (own[..., _DIAMETER].clamp(min=1) / CELL_DIAMETER).log()
        maps = torch.stack([red, offset[..., 0], offset[..., 1], log_size, objects], dim=1)
        known = torch.where(to_any < 0.45**2, 1, self._fully_marked[fields, None].clamp(min=_UNMARKED_WEIGHT))
        weight = known * (1 + _STAINED_WEIGHT * (to_stained < 0.45**2))
        # Whether a stained object is a red cell is the classifier's to say, so a doubt about it costs little here.
        weights = torch.stack([torch.where(to_red <= to_stained, weight, known), weight], dim=1)
        shape = (SIDE // STRIDE,) * 2
        return maps.unflatten(2, shape), pad(weights.unflatten(2, shape)[..., 2:-2, 2:-2], (2, 2, 2, 2))


def _eyepiece(marks: Tensor, points: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """Put an eyepiece's rim across some tiles. Return the light that passes, and the marks that can still be seen."""
    radius = torch.where(has_rim := draws.chance(0.25), draws.log_uniform(80, 400), 10 * SIDE)
    middle = (normalize(draws.normal(1, 2)) * (radius - draws.uniform(-10, 50)) * has_rim).view(-1, 1, 1, 2)
    light = (0.5 + (radius - (points - middle).norm(dim=-1)[:, None]) / draws.log_uniform(1, 10)).clamp(0, 1)
    depth = radius.view(-1, 1) - (marks[..., :2] - middle[:, 0]).norm(dim=-1)
    marks[..., _RED] *= depth > _WHOLE * marks[..., _DIAMETER]
    marks[..., :2] = torch.where(depth[..., None] > 0, marks[..., :2], _FAR)
    return light, marks


def _mark_table(field: Field) -> NDArray[np.float32]:
    """List each mark's x, y and diameter, whether it is a red cell that counts, and whether it is stained."""
    marks, (height, width) = field.marks, field.pixels.shape[:2]
    x, y, diameter = marks.circles.T
    plainly_infected = marks.infected & (not field.drawn)
    whole = (np.minimum.reduce([x, y, width - x, height - y]) > _WHOLE * diameter) | plainly_infected
    stained = plainly_infected | np.isin(marks.labels, (WHITE_CELL, PLATELET))
    sizes = np.where(marks.red, diameter, SOURCE_DIAMETER)
    table = np.column_stack([x, y, sizes, marks.red & whole, stained]).astype(np.float32)
    return table if len(table) else np.full((1, 5), -_FAR, np.float32)
