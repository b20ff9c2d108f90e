"""Marked fields: photos beside a `cells.csv` that says where each cell is, and what."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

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
INFECTED = ("parasitized", "ring", "trophozoite", "schizont", "gametocyte")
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
