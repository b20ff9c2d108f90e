"""Training crops for the classifiers that score a field's cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor
from torch.nn.functional import grid_sample, normalize

from curvelens.serving.malaria.fields import stain
from curvelens.serving.malaria.fields.cascade import HEALTHY_CLASS, INFECTED_CLASS, OTHER_CLASS, STAGES
from curvelens.serving.malaria.fields.stain import CROP_SIDE, DIAMETER
from curvelens.serving.malaria.synthetic import stamps
from curvelens.training.tasks.malaria.data.atlas import Atlas, grid, transformed
from curvelens.training.tasks.malaria.data.augmentation import (
    Draws,
    as_dirt,
    blurred,
    degraded,
    inclusions,
    mottled,
    redyed,
    restained,
    thickness,
    to_pixels,
)
from curvelens.training.tasks.malaria.data.fields import Field
from curvelens.training.tasks.malaria.data.marks import DIFFICULT, HEALTHY, INFECTED, PLATELET

SHARES = {
    "real": {INFECTED_CLASS: 20.0, HEALTHY_CLASS: 48.0, OTHER_CLASS: 8.0},
    "mosaic": {INFECTED_CLASS: 8.0, HEALTHY_CLASS: 13.0, OTHER_CLASS: 0.0},
    "not blood": {INFECTED_CLASS: 0.0, HEALTHY_CLASS: 0.0, OTHER_CLASS: 3.0},
}
"""Percent of the crops, by source and class. Labs divide the share of real cells equally."""
PASTED = 0.18
"""The share of healthy cells that get another cell's parasite, so that a malaria-free lab has both classes too."""

_LABEL_WEIGHTS = {"ring": 2.0, "schizont": 2.0}  # The hardest stage to see, and the rarest in the data.
_BESIDE_A_PARASITE = 6
_DRAWN_RINGS, _DRAWN_SPECKS = 0.25, 0.45
"""The drawn shares of what is pasted. With none, specks of stain outranked rings in phone photos."""
_STAMPS = 600
_LEAST_CONTRAST = 0.6  # Of a pasted parasite's darkest spot, relative to a red cell's density.
_HARDNESS = 40  # A healthy cell that scores p is drawn 1 + this × min(p, ½) times as often.


class Crops(NamedTuple):
    pixels: Tensor
    classes: Tensor
    stages: Tensor
    """For each crop, which stages it may be. None is set for a cell that is not infected."""
    cells: Tensor
    """The number of each crop's cell, or -1 where something was pasted on it."""


class CropSampler:
    """Draws marked cells, hard negatives more often, and shows them in random stains as serving normalises them."""

    def __init__(
        self,
        labs: Sequence[Sequence[Field]],
        mosaics: Sequence[Field],
        not_blood: Sequence[Field],
        device: torch.device,
    ) -> None:
        sources = [*(("real", lab) for lab in labs), ("mosaic", mosaics), ("not blood", not_blood)]
        fields = [(source, field) for source, (_, each) in enumerate(sources) for field in each]
        self._atlas, self._device = Atlas([field for _, field in fields], device), device
        rows = [(place, source, *cell) for place, (source, field) in enumerate(fields) for cell in _cells(field)]
        field, source, x, y, label, weight = map(np.array, zip(*rows, strict=True))
        classes = np.select([np.isin(label, INFECTED), label == HEALTHY], [INFECTED_CLASS, HEALTHY_CLASS], OTHER_CLASS)
        kinds = np.array([kind for kind, _ in sources])[source]
        _, first, pool, sizes = np.unique(source * 3 + classes, True, True, True)
        # A lab with a handful of cells in a class must not fill that class's share with them.
        claims = np.minimum(sizes, 200)
        alike = [claims[(kinds[first] == kinds[at]) & (classes[first] == classes[at])].sum() for at in first]
        shares = np.array([SHARES[kinds[at]][classes[at]] for at in first]) * claims / alike

        def tensor(values: object, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.tensor(np.asarray(values), dtype=dtype, device=device)

        self._fields, self._classes, self._pools = (tensor(each, torch.long) for each in (field, classes, pool))
        self._centres, self._weights, self._shares = tensor(np.column_stack([x, y])), tensor(weight), tensor(shares)
        self._stages = tensor([_possible_stages(each) for each in label], torch.bool)
        self._is_platelet = tensor(label == PLATELET, torch.bool)
        rng = np.random.default_rng(0)
        drawers = [stamps.ring] * _STAMPS + [stamps.deposit, stamps.deposit, stamps.deposit, stamps.debris] * (
            _STAMPS // 4
        )
        self._stamps = tensor([draw(rng) for draw in drawers]).permute(0, 3, 1, 2)
        self._members = torch.nn.functional.one_hot(self._pools).float()

    def __len__(self) -> int:
        return len(self._fields)

    def first_hardness(self) -> Tensor:
        """Guess which healthy cells are hard before any is scored: those with the darkest small mark."""
        inner, scores = grid(DIAMETER * 3 // 4, self._device), []
        for cells in torch.arange(len(self), device=self._device).split(2048):
            fields = self._fields[cells]
            density, inside = self._atlas.views(fields, inner + self._centres[cells, None, None])
            marks = inclusions(density, self._atlas.cell_densities[fields]).mean(1, True) * inside
            fine, coarse = (blurred(marks, marks.new_full((1,), sigma)) for sigma in (1, 4))
            scores.append((fine - coarse).amax((1, 2, 3)))
        score, hardness = torch.cat(scores), torch.zeros(len(self), device=self._device)
        for own in self._members.T.bool():
            hardness[own] = 0.25 * (score[own] > score[own].quantile(0.92))
        return hardness

    def sample(self, count: int, hardness: Tensor) -> Crops:
        draws = Draws(count, self._device)
        weights = self._weights * (1 + _HARDNESS * hardness.clamp(max=0.5) * (self._classes != INFECTED_CLASS))
        weights = weights * (self._shares / (weights @ self._members))[self._pools]
        cells = torch.multinomial(weights, count, replacement=True)
        fields, classes, stages = self._fields[cells], self._classes[cells], self._stages[cells]
        stretch = torch.where(draws.chance(0.08), draws.log_uniform(1, 1.45), draws.normal(0.05).exp())
        poses = draws.poses(draws.log_uniform(0.76, 1.25), stretch)
        offsets = transformed(grid(CROP_SIDE, self._device), poses, draws.normal(0.05 * DIAMETER, 2).flatten(1))
        density, inside = self._atlas.views(fields, offsets + self._centres[cells, None, None])
        cell = self._atlas.cell_densities[fields]

        # A cell gets a parasite, or else as often a platelet, a blemish or dirt, so that pasting proves nothing.
        is_healthy, lot = classes == HEALTHY_CLASS, draws.uniform(0, 1).flatten()
        # Vivax fills its host's central pallor, but so does a thick or dark film, so a flat cell must prove nothing.
        middle = ((0.42 - offsets.norm(dim=-1)[:, None] / DIAMETER) / 0.1).clamp(0, 1)
        pallor = (1 - blurred(thickness(density, cell), torch.full_like(lot, 1.5))).clamp(min=0)
        density = density + pallor * cell * middle * (is_healthy.view(-1, 1, 1, 1) & draws.chance(0.3))
        infects, soils = is_healthy & (lot < PASTED), (classes != OTHER_CLASS) & (lot > 1 - PASTED)
        parasites = torch.multinomial(weights * (self._classes == INFECTED_CLASS), count, replacement=True)
        harmless = torch.multinomial(weights * ((self._classes == HEALTHY_CLASS) + 2 * self._is_platelet), count, True)
        is_dirt = soils & draws.chance(0.35).flatten()
        donors = torch.where(infects | is_dirt, parasites, harmless)
        pasted = self._lifted(donors, offsets, cell, draws)
        # Some labs stain a parasite far more deeply than any that we have.
        deepened = redyed(pasted, draws, chance=0.6) * draws.log_uniform(1, 2.6) ** draws.chance(0.6)
        # One that could hardly be seen would teach that plain cells are infected.
        peak = blurred(deepened.mean(1, True), torch.ones_like(lot)).amax((2, 3), True).clamp(min=0.02)
        deepened = deepened * (_LEAST_CONTRAST * cell.mean(1, True) / peak).clamp(1, 4)
        is_grown = ~self._stages[donors, STAGES.index("ring")].view(-1, 1, 1, 1) & draws.chance(0.6)
        deepened = torch.where(is_grown, self._compacted(donors, offsets, cell, draws), deepened)
        pasted = torch.where(infects.view(-1, 1, 1, 1), deepened, pasted)
        pasted = torch.where(is_dirt.view(-1, 1, 1, 1), as_dirt(pasted, draws), pasted)
        is_drawn = torch.where(infects, draws.chance(_DRAWN_RINGS).flatten(), draws.chance(_DRAWN_SPECKS).flatten())
        pasted = torch.where(is_drawn.view(-1, 1, 1, 1), self._drawn(infects, offsets, cell, draws), pasted)
        density = density + pasted * (infects | soils).view(-1, 1, 1, 1)
        classes = torch.where(infects, INFECTED_CLASS, classes)
        is_ring = torch.tensor(_possible_stages("ring"), device=self._device)
        stages = torch.where(infects[:, None], torch.where(is_drawn[:, None], is_ring, self._stages[donors]), stages)

        density = mottled(density, cell, draws)
        new_density, new_cell = restained(density, cell, draws)
        changed = draws.chance(0.85)
        density, cell = torch.where(changed, new_density, density), torch.where(changed, new_cell, cell)
        cell = cell * draws.normal(0.12).exp() * draws.normal(0.05, 3).exp()  # Serving only estimates it.
        gain = stain.CELL_DENSITY / (cell**stain.BALANCE * cell.mean(1, True) ** (1 - stain.BALANCE))
        density = degraded(density.clamp(max=4), draws, most_blur=1.3) * gain + draws.normal(0.05)
        pixels = to_pixels(stain.WHITE * (-density).exp() * inside)
        return Crops(pixels, classes, stages, torch.where(infects | soils, -1, cells))

    def _lifted(self, donors: Tensor, offsets: Tensor, cell: Tensor, draws: Draws) -> Tensor:
        """Give the density of what lies in each donor cell, placed on the cell whose points are `offsets`."""
        fields = self._fields[donors]
        # A platelet goes beside the cell. Pasted on it, it taught that a deeply stained parasite is healthy.
        aside = normalize(draws.normal(1, 2)) * draws.uniform(0.65, 0.85) * DIAMETER
        aside = aside.flatten(1) * self._is_platelet[donors, None]
        points = transformed(offsets, draws.poses(draws.log_uniform(0.85, 1.4), draws.normal(0.08).exp()), aside)
        density, inside = self._atlas.views(fields, points + self._centres[donors, None, None])
        its_cell = self._atlas.cell_densities[fields]
        radius = torch.where(self._is_platelet[donors], 0.3, 0.56).view(-1, 1, 1, 1)
        disc = ((radius - points.norm(dim=-1)[:, None] / DIAMETER) / 0.08).clamp(0, 1) * inside
        strength = (cell.mean(1, True) / its_cell.mean(1, True)) ** draws.uniform(0.3, 1) * draws.log_uniform(0.9, 1.4)
        return torch.mul(inclusions(density, its_cell) * disc, strength)

    def _drawn(self, is_ring: Tensor, offsets: Tensor, cell: Tensor, draws: Draws) -> Tensor:
        """Place a drawn ring, or else drawn specks. A lifted ring loses its vacuole, which tells the two apart."""
        chosen = torch.randint(_STAMPS, (draws.count,), device=self._device) + _STAMPS * ~is_ring
        poses = draws.poses(draws.log_uniform(0.8, 1.25), draws.normal(0.08).exp())
        place = draws.uniform(-0.22 * DIAMETER, 0.22 * DIAMETER, 2).flatten(1)
        points = transformed(offsets, poses, place) / (stamps.SIDE / 2)
        placed = grid_sample(self._stamps[chosen], points, align_corners=False)
        return placed * cell.mean(1, True) * draws.log_uniform(1.4, 3)

    def _compacted(self, donors: Tensor, offsets: Tensor, cell: Tensor, draws: Draws) -> Tensor:
        """Shrink and dye a whole cell that a grown parasite fills. P. falciparum's are so compact, in a normal cell."""
        fields = self._fields[donors]
        poses = draws.poses(draws.log_uniform(1.1, 2.8), draws.normal(0.15).exp())
        points = transformed(
            offsets + draws.normal(0.1 * DIAMETER, 2).view(-1, 1, 1, 2), poses, offsets.new_zeros(len(donors), 2)
        )
        density, inside = self._atlas.views(fields, points + self._centres[donors, None, None])
        body = (
            density.mean(1, True).clamp(min=0)
            * ((0.62 - points.norm(dim=-1)[:, None] / DIAMETER) / 0.15).clamp(0, 1)
            * inside
        )
        body = body / body.amax((2, 3), True).clamp(min=0.05)
        dye = torch.cat([draws.uniform(0.45, 1.35), draws.uniform(1, 1), draws.uniform(0, 0.45)], dim=1)
        pigment = (
            ((body - 0.7) / 0.3).clamp(min=0) * draws.uniform(0, 1.2) * dye.new_tensor([0.4, 0.6, 1.2]).view(3, 1, 1)
        )
        return torch.mul(body * dye + pigment, cell.mean(1, True) * draws.log_uniform(1.5, 6))


def _cells(field: Field) -> list[tuple[float, float, str, float]]:
    """List the x, y, label and sampling weight of each mark that has a sure label."""
    marks = field.marks
    near = cdist(marks.circles[:, :2], marks.circles[marks.infected, :2]) < 1.05 * DIAMETER
    beside = near.any(axis=1) & ~marks.infected & (not field.drawn)
    return [
        (x, y, label, _BESIDE_A_PARASITE if is_beside else _LABEL_WEIGHTS.get(label, 1.0))
        for (x, y, _), label, is_beside in zip(marks.circles.tolist(), marks.labels.tolist(), beside, strict=True)
        if label != DIFFICULT
    ]


def _possible_stages(label: str) -> list[bool]:
    """A cell that is marked infected, with no stage, is taken to hold an asexual form, as nearly all do."""
    if label in STAGES:
        return [stage == label for stage in STAGES]
    return [label in INFECTED and stage != "gametocyte" for stage in STAGES]
