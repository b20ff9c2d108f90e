"""The reviewed slides that `slides export-cells` writes beside its folders of cells."""

import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from curvelens.models.errors import DataError
from curvelens.models.images.decode import Pixels, decode
from curvelens.models.images.sources import ImageSource
from curvelens.serving.malaria.fields.close_ups import cut_cell
from curvelens.training.data.audit import Audit
from curvelens.training.tasks.malaria.data.marks import Marks, read_marks

FEWEST_SLIDES = 3
"""With three, one can always be held out while the others still show both classes."""


@dataclass(frozen=True)
class ReviewedField:
    slide: str
    photo: ImageSource
    marks: Marks

    def crops(self, chosen: NDArray[np.bool_], size: int) -> Pixels:
        """The chosen cells, as serving cuts them."""
        image = decode(self.photo.read()).image
        crops = [np.asarray(cut_cell(image, x, y, d, size)) for x, y, d in self.marks.circles[chosen].tolist()]
        return np.array(crops, np.uint8).reshape(-1, size, size, 3)


def read_reviewed(path: Path) -> list[ReviewedField]:
    """Empty where there is no such file."""
    if not path.is_file():
        return []
    with tempfile.TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(path) as archive:
                archive.extractall(folder)
        except zipfile.BadZipFile as error:
            raise DataError(f"{path} is damaged. Export the cells again, or delete it.") from error
        return [
            ReviewedField(_slide_of(photo), ImageSource.from_bytes(photo.read_bytes(), photo.name), marks)
            for photo, marks in read_marks(Path(folder)).items()
        ]


def grouped_by_slide(found: Audit, fields: Sequence[ReviewedField]) -> Audit:
    """The cells of each of these fields' slides become one group, so that whole slides are held out."""
    if len(slides := {field.slide for field in fields}) < FEWEST_SLIDES:
        return found
    cells = [
        replace(each, group=slide) if (slide := _slide_of(each.path)) in slides else each
        for each in found.parts["train"]
    ]
    return replace(found, parts=found.parts | {"train": cells})


def split_fields(
    fields: Sequence[ReviewedField], learned: Iterable[Path]
) -> tuple[list[ReviewedField], list[ReviewedField]]:
    """Those of the slides that the `learned` cells come from, and the rest, which are held out."""
    seen = set(map(_slide_of, learned))
    return [each for each in fields if each.slide in seen], [each for each in fields if each.slide not in seen]


def _slide_of(path: Path) -> str:
    return path.name.partition("_")[0]
