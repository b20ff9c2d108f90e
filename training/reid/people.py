"""Person crops on disk: under Market-1501's names, or in a folder for each person."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from curvelens.models.errors import DataError
from curvelens.models.images.decode import Pixels
from curvelens.models.images.sources import find_images, subfolders
from curvelens.serving.galleries.file_names import read_names
from curvelens.training.data.arrays import decoded

NOBODY = ""
UNKNOWN_CAMERA = -1

_PARTS = {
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
    def of(cls, crops: Sequence[Crop]) -> "Identities":
        return cls(np.array([crop.person for crop in crops]), np.array([crop.camera for crop in crops], np.int64))


def part_folders(data: Path) -> dict[str, Path]:
    """Those of `train`, `query` and `gallery` that the data has, under any of their usual names."""
    return {_PARTS[name]: folder for folder in subfolders(data) if (name := folder.name.lower()) in _PARTS}


def read_crops(folder: Path) -> list[Crop]:
    paths = list(find_images([folder]))
    crops = [
        Crop(path, seen.person or NOBODY, UNKNOWN_CAMERA if seen.camera is None else seen.camera)
        for path, seen in zip(paths, read_names([path.relative_to(folder) for path in paths]), strict=True)
        if not seen.junk
    ]
    if all(crop.person == NOBODY for crop in crops):
        raise DataError(f"{folder} has no crops of named people. Use a folder for each, or names like 0002_c1_7.jpg.")
    return crops


def training_crops(data: Path, val_share: float, seed: int) -> tuple[list[Crop], list[Crop]]:
    """The training part, divided between people to learn from and people to choose on."""
    parts = part_folders(data)
    if parts and "train" not in parts:
        raise DataError(f"{data} has no training part.")
    crops = [crop for crop in read_crops(parts.get("train", data)) if crop.person != NOBODY]
    people = sorted({crop.person for crop in crops})
    if len(people) < 4:
        raise DataError(f"Training needs at least four people, and {data} has {len(people)}.")
    count = min(max(2, round(val_share * len(people))), len(people) - 2)
    held = set(np.random.default_rng(seed).permutation(people)[:count])
    return [crop for crop in crops if crop.person not in held], [crop for crop in crops if crop.person in held]


def load_crops(crops: Sequence[Crop], size: tuple[int, int], cache: Path) -> tuple[Pixels, Identities]:
    pixels, places = decoded([crop.path for crop in crops], size, cache)
    return pixels, Identities.of([crops[place] for place in places])
