"""Samples training crops so that every source has both classes, and no lab predicts the label."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

import cv2
import numpy as np
from numpy.random import Generator

from curvelens.models.images.decode import Pixels
from curvelens.serving.malaria.fields.heatmaps import CROP_RATIO
from curvelens.serving.malaria.fields.stain import DIAMETER
from curvelens.serving.malaria.synthetic import stamps
from curvelens.serving.malaria.synthetic.field import gaps
from curvelens.serving.malaria.synthetic.sampling import log_uniform
from curvelens.training.data.augment import Augmentation, augment, degrade, recolour
from curvelens.training.tasks.malaria.data.cutouts import OTHER, PARASITIZED, UNINFECTED
from curvelens.training.tasks.malaria.data.fields import Field
from curvelens.training.tasks.malaria.data.marks import HEALTHY, INFECTED, WHITE_CELL
from curvelens.training.tasks.malaria.data.outsiders import outsider
from curvelens.training.tasks.malaria.data.sources import Sources

Sample = tuple[Pixels, int]

_FIELD_COLOUR = 0.28
_DIRTY_SHARE = 0.55
_EMPTY_DEVIATION = 4


@dataclass(frozen=True, slots=True)
class Cell:
    field: Field
    x: float
    y: float
    diameter: float

    def crop(self, size: int) -> Pixels:
        """As serving cuts it."""
        return self.field.cut(self.x, self.y, CROP_RATIO * self.diameter, size)


def cells_of(fields: list[Field], *labels: str) -> list[Cell]:
    """The marked cells with these labels, but for those whose middle is at the photo's very edge."""
    return [
        Cell(field, x, y, diameter)
        for field in fields
        for x, y, diameter in field.marks.circles[np.isin(field.marks.labels, labels)].tolist()
        if min(x, y, field.pixels.shape[1] - x, field.pixels.shape[0] - y) > 0.25 * diameter
    ]


class CellSampler:
    def __init__(self, sources: Sources, size: int, cutout_augmentation: Augmentation) -> None:
        self._sources = sources
        self._size = size
        self._cutout_augmentation = cutout_augmentation
        self._real_fields = [field for lab in sources.labs for field in lab]
        healthy = [cell for lab in sources.labs for cell in _favour_blemished(cells_of(lab, HEALTHY))]
        # Rings are the hardest stage to see, and the commonest in patients.
        infected = cells_of(self._real_fields, *INFECTED) + cells_of(self._real_fields, "ring")
        laid_healthy = _favour_blemished(cells_of(sources.mosaics, HEALTHY))
        laid_infected = cells_of(sources.mosaics, *INFECTED)
        self._white = cells_of(self._real_fields, WHITE_CELL)
        self._gaps = _gaps_in([*self._real_fields, *sources.mosaics])
        self._parasites, self._blemishes = sources.cutouts.parasites(), sources.cutouts.blemishes()

        mixture: list[tuple[float, Callable[[Generator], Sample]]] = [
            (36, self._cutout),
            (20, lambda rng: (self._in_field(healthy, rng), UNINFECTED)),
            (17, lambda rng: (self._in_field(laid_healthy, rng), UNINFECTED)),
            (9, lambda rng: (self._in_field(laid_infected, rng), PARASITIZED)),
            (7 * bool(infected), lambda rng: (self._in_field(infected, rng), PARASITIZED)),
            (6, lambda rng: (self._in_field(healthy, rng, infect=True), PARASITIZED)),
            (2, lambda rng: (self._in_field(laid_healthy, rng, infect=True), PARASITIZED)),
            (10, lambda rng: (self.not_one_cell(rng), OTHER)),
        ]
        self._makers = [maker for _, maker in mixture]
        self._shares = list(accumulate(share for share, _ in mixture))

    def sample(self, rng: Generator) -> Sample:
        return self._makers[bisect(self._shares, rng.uniform(0, self._shares[-1]))](rng)

    def not_one_cell(self, rng: Generator) -> Pixels:
        kind = rng.random()
        if kind < 0.12:
            image = self._many_cells(rng)
        elif kind < 0.22:
            image = self._in_field(self._gaps, rng)
        elif kind < 0.3 and self._white:
            image = self._in_field(self._white, rng)
        else:
            image = recolour(outsider(self._sources.other_photos, self._size, rng), 0.15, rng)
        return cut_out(image, 0.95 * self._size, rng) if rng.random() < 0.08 else image

    def _cutout(self, rng: Generator) -> Sample:
        images = self._sources.cutouts.images
        place = rng.integers(len(images))
        image = augment(images.inputs[place], self._cutout_augmentation, rng)
        return degrade(image, rng, blur=1.0) if rng.random() < 0.3 else image, int(images.labels[place])

    def _in_field(self, cells: list[Cell], rng: Generator, *, infect: bool = False) -> Pixels:
        cell = cells[rng.integers(len(cells))]
        ratio = log_uniform(rng, 1.05, 1.6)
        dx, dy = rng.normal(0, 0.035 * cell.diameter, 2)
        image = cell.field.cut(cell.x + dx, cell.y + dy, ratio * cell.diameter, self._size, rng.uniform(0, 360))
        width = self._size / ratio
        if infect:
            self._infect(image, width, rng)
        if rng.random() < _DIRTY_SHARE:
            for _ in range(rng.integers(1, 4)):
                self._soil(image, width, rng)
        if rng.random() < 0.05:
            image = cut_out(image, width, rng)
        if rng.random() < 0.04:  # Out of focus, a cell is still a cell: its field is to be named, not refused.
            image = np.asarray(cv2.GaussianBlur(image, (0, 0), rng.uniform(1.5, 4)), np.uint8)
        image = degrade(recolour(image, _FIELD_COLOUR * rng.random() ** 0.5, rng), rng, blur=1.3)
        return image[:, ::-1] if rng.random() < 0.5 else image

    def _infect(self, image: Pixels, width: float, rng: Generator) -> None:
        kind = rng.random()
        if kind < 0.2:
            press_near(image, stamps.grown_parasite(rng), (0, 0.12), width, rng)
        elif kind < 0.6 and self._parasites:
            press_near(image, _varied(self._parasites, rng), (0, 0.3), width, rng)
        else:
            press_near(image, stamps.ring(rng), (0, 0.27), width, rng)

    def _soil(self, image: Pixels, width: float, rng: Generator) -> None:
        kind = rng.random()
        if kind < 0.15:
            press_near(image, stamps.platelet(rng), (0 if rng.random() < 0.25 else 0.45, 0.7), width, rng)
        elif kind < 0.35 and self._blemishes:
            press_near(image, log_uniform(rng, 1, 2) * _varied(self._blemishes, rng), (0, 0.45), width, rng)
        elif kind < 0.39 and self._parasites:  # A neighbour's parasite is not this cell's.
            press_near(image, _varied(self._parasites, rng), (0.7, 0.85), width, rng)
        elif kind < 0.78:
            press_near(image, stamps.deposit(rng), (0, 0.45), width, rng)
        else:
            press_near(image, stamps.debris(rng), (0, 0.55), width, rng)

    def _many_cells(self, rng: Generator) -> Pixels:
        fields = self._real_fields if rng.random() < 0.7 else self._sources.mosaics
        field = fields[rng.integers(len(fields))]
        height, width = field.pixels.shape[:2]
        side = min(int(DIAMETER * log_uniform(rng, 3.5, 20)), height, width)
        top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
        view = field.pixels[top : top + side, left : left + side]
        small = np.asarray(cv2.resize(view, (self._size, self._size), interpolation=cv2.INTER_AREA), np.uint8)
        return recolour(cut_out(small, self._size, rng) if rng.random() < 0.3 else small, _FIELD_COLOUR, rng)


def press_near(image: Pixels, stamp: stamps.Stamp, between: tuple[float, float], width: float, rng: Generator) -> None:
    """At a distance from the crop's middle that lies `between` two multiples of the cell's width."""
    distance, angle = width * np.sqrt(rng.uniform(*np.square(between))), rng.uniform(0, 2 * np.pi)
    stamps.press(image, stamp, len(image) / 2 + distance * np.cos(angle), len(image) / 2 + distance * np.sin(angle))


def _gaps_in(fields: list[Field]) -> list[Cell]:
    """Places with no red cell, where the finder may be misled by a shadow, a platelet or dirt."""
    rng = np.random.default_rng(0)
    found = []
    for field in fields:
        places = rng.uniform(0.1, 0.9, (30, 2)) * field.pixels.shape[1::-1]
        centres = field.marks.circles[:, :2].astype(float)
        clear = [Cell(field, x, y, DIAMETER) for x, y in gaps(places, centres, 0.9 * DIAMETER).tolist()]
        # People leave some cells unmarked, so a gap in a real field must also look empty.
        found += [gap for gap in clear if field.drawn or gap.crop(16)[..., 1].std() < _EMPTY_DEVIATION][:3]
    return found


def _favour_blemished(cells: list[Cell]) -> list[Cell]:
    """Hard negatives: the tenth of a lab's healthy cells with the most texture, four times over."""

    def texture(cell: Cell) -> float:
        green = cell.field.cut(cell.x, cell.y, 0.6 * cell.diameter, 32)[..., 1]
        return float(cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, np.ones((7, 7), np.uint8)).max() / (green.mean() + 16))

    return cells + 3 * sorted(cells, key=texture, reverse=True)[: len(cells) // 10]


def _varied(pool: list[stamps.Stamp], rng: Generator) -> stamps.Stamp:
    return stamps.vary(pool[rng.integers(len(pool))], rng)


def cut_out(image: Pixels, width: float, rng: Generator) -> Pixels:
    """The middle of a crop on black, as the NIH cells are."""
    mask = np.zeros_like(image)
    middle = (len(image) / 2, len(image) / 2)
    cv2.ellipse(mask, (middle, tuple(width * rng.uniform(0.95, 1.1, 2)), 0), (255, 255, 255), cv2.FILLED)
    return image & mask
