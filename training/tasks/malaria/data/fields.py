"""Marked fields in memory, at a common magnification."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from curvelens.models.errors import DataError
from curvelens.models.images.decode import Pixels, decode
from curvelens.models.images.sources import ImageSource, find_images, subfolders
from curvelens.serving.malaria.fields.magnification import lit_box
from curvelens.serving.malaria.fields.stain import DIAMETER
from curvelens.training.tasks.malaria.data.marks import DIFFICULT, HEALTHY, MARKS_FILE, NO_MARKS, Marks, read_marks
from curvelens.training.tasks.malaria.settings import SmearData

_THICK_FILM_SIDE = 480


@dataclass(frozen=True)
class Field:
    pixels: Pixels
    marks: Marks
    fully_marked: bool = True
    drawn: bool = False
    unmarked: str = HEALTHY
    """The label of any red cell that has no mark."""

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
    photos = read_marks(folder) if (folder / MARKS_FILE).is_file() else dict.fromkeys(find_images([folder]), NO_MARKS)
    for marks in photos.values():
        marks.circles[:, 2] *= settings.diameter_scale.get(lab, 1)
    diameters = np.concatenate([marks.circles[marks.labels == HEALTHY, 2] for marks in photos.values()])
    if not len(diameters) and lab not in settings.cell_diameter:
        raise DataError(f"{folder} marks no healthy cell. Give their width in pixels as smear.cell_diameter.{lab}.")
    factor = DIAMETER / (settings.cell_diameter.get(lab) or float(np.median(diameters)))
    fully_marked = len(diameters) > 0 and lab not in (*settings.partly_marked, *settings.unmarked_may_be_infected)
    unmarked = DIFFICULT if lab in settings.unmarked_may_be_infected else HEALTHY
    return [
        Field(_pixels(path), marks, fully_marked, unmarked=unmarked).scaled(factor) for path, marks in photos.items()
    ]


def load_thick_films(folder: Path) -> list[Field]:
    """Read photos of thick films without their black surround, at about the size of a thin film's for the detector."""
    films = []
    for path in find_images([folder]) if folder.is_dir() else ():
        image = decode(ImageSource.from_path(path).read()).image
        film = Field(np.asarray(image.crop(lit_box(image))), NO_MARKS)
        films.append(film.scaled(_THICK_FILM_SIDE / min(film.pixels.shape[:2])))
    return films


def _pixels(path: Path) -> Pixels:
    return np.asarray(decode(ImageSource.from_path(path).read()).image)
