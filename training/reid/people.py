"""Person crops on disk: under Market-1501's names, or in a folder for each person."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from curvelens.models.errors import DataError
from curvelens.models.images.sources import find_images, subfolders
from curvelens.serving.galleries.file_names import read_camera, read_names
from curvelens.training.data.examples import Part
from curvelens.training.data.label_tables import Listed, listed_images

NOBODY = ""
UNKNOWN_CAMERA = -1

_PARTS = {
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("bounding_box_train", "train", "training"), "train"),
    **dict.fromkeys(("query", "queries", "probe"), "query"),
    **dict.fromkeys(("bounding_box_test", "gallery", "test"), "gallery"),
}


@dataclass(frozen=True, slots=True)
class Crop:
    path: Path
    person: str
    camera: int


@dataclass(frozen=True)
class Identities:
    """Who is in each crop, and which camera took it."""

    people: NDArray[np.str_]
    cameras: NDArray[np.int64]

    @classmethod
    def of(cls, crops: Sequence[Crop]) -> Identities:
        return cls(np.array([crop.person for crop in crops]), np.array([crop.camera for crop in crops], np.int64))


def part_folders(data: Path) -> dict[str, Path]:
    """Those of `train`, `query` and `gallery` that the data has, under any of their usual names."""
    folders = subfolders(data) if not data.is_file() else []
    return {_PARTS[name]: folder for folder in folders if (name := folder.name.lower()) in _PARTS}


def read_crops(source: Path, part: Part = "train") -> list[Crop]:
    """Of a table with a column of parts, only the test part or only the rest."""
    if listed := listed_images(source):
        return _from_a_table([each for each in listed if not each.part or (each.part == "test") == (part == "test")])
    paths = list(find_images([source]))
    crops = [
        Crop(path, seen.person or NOBODY, UNKNOWN_CAMERA if seen.camera is None else seen.camera)
        for path, seen in zip(paths, read_names([path.relative_to(source) for path in paths]), strict=True)
        if not seen.junk
    ]
    if all(crop.person == NOBODY for crop in crops):
        raise DataError(f"{source} has no crops of named people. Use a folder for each, or names like 0002_c1_7.jpg.")
    return crops


def _from_a_table(listed: Sequence[Listed]) -> list[Crop]:
    """The camera is that of the `camera` or the `group` column, and else that of the file's name."""
    numbers: dict[int | str, int] = {}

    def camera(each: Listed) -> int:
        text = each.camera or each.group
        name = read_camera(text) if text else read_names([Path(each.path.name)])[0].camera
        return UNKNOWN_CAMERA if name is None else numbers.setdefault(name, len(numbers))

    return [Crop(each.path, each.label, camera(each)) for each in listed]
