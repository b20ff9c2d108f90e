"""Marked fields: photos beside a `cells.csv` that says where each cell is, and what."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from curvelens.models.errors import DataError
from curvelens.serving.datasets.lookup import Names
from curvelens.serving.datasets.spreadsheets import read_table
from curvelens.serving.datasets.totals import without_totals
from curvelens.serving.malaria.fields.heatmaps import Circles

MARKS_FILE = "cells.csv"
HEALTHY, WHITE_CELL, PLATELET, DIFFICULT = "uninfected", "white cell", "platelet", "difficult"
PARASITE = "parasite"
"""Such a mark lies on the parasite, and the field's red cells are unmarked."""
INFECTED = ("parasitized", PARASITE, "ring", "trophozoite", "schizont", "gametocyte")
_PARASITE_REACH = 0.6  # In diameters of the found cell.
_LABELS = (HEALTHY, *INFECTED, WHITE_CELL, PLATELET, DIFFICULT)


@dataclass(frozen=True)
class Marks:
    circles: Circles
    labels: NDArray[np.str_]

    @property
    def red(self) -> NDArray[np.bool_]:
        return ~np.isin(self.labels, (WHITE_CELL, PLATELET))

    @property
    def infected(self) -> NDArray[np.bool_]:
        return np.isin(self.labels, INFECTED)

    @property
    def are_spots(self) -> NDArray[np.bool_]:
        """Which marks lie on a parasite, or on what may be one, instead of around a cell."""
        return (self.labels == PARASITE) | ((self.labels == DIFFICULT) & ~np.any(self.labels == HEALTHY))

    def __getitem__(self, rows: NDArray[np.bool_]) -> Marks:
        return Marks(self.circles[rows], self.labels[rows])


NO_MARKS = Marks(np.zeros((0, 3), np.float32), np.zeros(0, str))


class LabelledFinds(NamedTuple):
    labels: NDArray[np.str_]
    """For each find, its mark's label, or an empty one."""
    missed: NDArray[np.intp]
    """The infected marks that no find answers."""


def read_marks(folder: Path) -> dict[Path, Marks]:
    """The marks of each photo that has any, in the order of the photos' names."""
    photos = Names((path.name, path) for path in folder.iterdir())
    circles: dict[Path, list[list[float]]] = defaultdict(list)
    labels: dict[Path, list[str]] = defaultdict(list)
    rows = read_table(folder / MARKS_FILE, dict.fromkeys(("image", "x", "y", "diameter", "label"), ()))
    for row in without_totals(rows, "image"):
        photo, label = photos.get(row["image"]), " ".join(row["label"].lower().split())
        circle = [row.number(column) for column in ("x", "y", "diameter")]
        if photo is None:
            raise DataError(f"{row.where}: there is no photo {row['image']} in that folder.")
        if label not in _LABELS:
            raise DataError(f"{row.where}: the label {label!r} is none of {', '.join(_LABELS)}.")
        if not (np.isfinite(circle).all() and circle[2] > 0):
            raise DataError(f"{row.where}: x and y must be finite, and the diameter above 0.")
        circles[photo].append(circle)
        labels[photo].append(label)
    if not circles:
        raise DataError(f"{folder / MARKS_FILE} marks no cell.")
    return {photo: Marks(np.array(circles[photo], np.float32), np.array(labels[photo])) for photo in sorted(circles)}


def match(found: Circles, marked: Circles) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pair cells one to one, where their centres lie within half the marked diameter: (found, marked) places."""
    distances = cdist(found[:, :2], marked[:, :2]) / marked[:, 2]
    rows, columns = linear_sum_assignment(np.where(distances <= 0.5, distances, 1e6))
    close = distances[rows, columns] <= 0.5
    return rows[close], columns[close]


def label_finds(found: Circles, marks: Marks) -> LabelledFinds:
    """Give finds their marks' labels. A parasite infects the nearest find, and makes others within reach difficult."""
    labels, answered = np.full(len(found), "", object), np.zeros(len(marks.labels), bool)
    cells, spots = np.flatnonzero(~marks.are_spots), np.flatnonzero(marks.are_spots)
    finds, places = match(found, marks.circles[cells])
    labels[finds], answered[cells[places]] = marks.labels[cells[places]], True
    distances = cdist(marks.circles[spots, :2], found[:, :2])
    near = distances <= _PARASITE_REACH * found[:, 2]
    labels[near.any(axis=0)] = DIFFICULT
    for spot, gaps, within in zip(spots, distances, near, strict=True):
        if within.any() and marks.infected[spot]:
            labels[np.where(within, gaps, np.inf).argmin()], answered[spot] = PARASITE, True
    return LabelledFinds(labels.astype(str), np.flatnonzero(marks.infected & ~answered))
