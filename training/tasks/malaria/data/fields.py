"""Marked fields in memory, at a common magnification."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from curvelens.models.errors import DataError
from curvelens.models.images.decode import Pixels, decode
from curvelens.models.images.sources import ImageSource, subfolders
from curvelens.training.tasks.malaria.data.marks import Marks, read_marks
from curvelens.training.tasks.malaria.settings import SmearData

STORED_DIAMETER = 56


@dataclass(frozen=True)
class Field:
    pixels: Pixels
    marks: Marks
    fully_marked: bool = True
    drawn: bool = False

    def scaled(self, factor: float) -> Field:
        method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
        pixels = np.asarray(cv2.resize(self.pixels, None, fx=factor, fy=factor, interpolation=method), np.uint8)
        return replace(self, pixels=pixels, marks=replace(self.marks, circles=self.marks.circles * np.float32(factor)))

    def cut(self, x: float, y: float, side: float, size: int, angle: float = 0) -> Pixels:
        """The square of `side` around a point, turned by `angle` degrees, as `size` × `size` pixels."""
        matrix = np.asarray(cv2.getRotationMatrix2D((x - 0.5, y - 0.5), angle, size / side), float)
        matrix[:, 2] += (size / 2 - x, size / 2 - y)
        return np.asarray(cv2.warpAffine(self.pixels, matrix, (size, size)), np.uint8)


def load_labs(settings: SmearData, root: Path, part: str) -> list[list[Field]]:
    """The fields of `root/<fields>/<lab>/<part>`, lab by lab."""
    folder = root / settings.fields
    labs = [lab for lab in subfolders(folder) if lab.name not in settings.leave_out and (lab / part).is_dir()]
    if not labs:
        raise DataError(f"{folder} has no lab with a {part} folder of marked fields.")
    return [_load_lab(lab / part, lab.name, settings) for lab in labs]


def _load_lab(folder: Path, lab: str, settings: SmearData) -> list[Field]:
    photos = read_marks(folder)
    for marks in photos.values():
        marks.circles[:, 2] *= settings.diameter_scale.get(lab, 1)
    diameter = np.median(np.concatenate([marks.circles[marks.red, 2] for marks in photos.values()]))
    fields = (
        Field(np.asarray(decode(ImageSource.from_path(path).read()).image), marks, lab not in settings.partly_marked)
        for path, marks in photos.items()
    )
    return [field.scaled(STORED_DIAMETER / float(diameter)) for field in fields]
