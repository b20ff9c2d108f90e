"""Reads person crops, with the identity and the camera of each."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvelens.models.errors import DataError
from curvelens.serving.datasets.file_names import Split, read_camera
from curvelens.serving.datasets.samples import Sample
from curvelens.serving.galleries.fields import label_key
from curvelens.training.data.folders import listed_group, read_data

NOBODY = ""
UNKNOWN_CAMERA = -1

_FIRST_NAMED_CAMERA = 10**6  # A camera's own number has at most six digits.


@dataclass(frozen=True, slots=True)
class Crop:
    path: Path
    person: str
    camera: int


@dataclass(frozen=True)
class Identities:
    """The identity and the camera of each crop, as arrays."""

    people: NDArray[np.str_]
    cameras: NDArray[np.int64]

    @classmethod
    def of(cls, crops: Sequence[Crop]) -> Identities:
        return cls(np.array([crop.person for crop in crops]), np.array([crop.camera for crop in crops], np.int64))

    @property
    def caveat(self) -> str | None:
        """Why metrics on these crops would not follow the cross-camera protocol, or None if they do."""
        unknown = self.cameras[self.people != NOBODY] == UNKNOWN_CAMERA
        if not unknown.any():
            return None
        crops = "no cameras are known" if unknown.all() else f"{unknown.sum():,} crops have no camera"
        return f"{crops}, so same-camera hits count"

    def titled(self, title: str) -> str:
        """Return a title for metrics on these crops, with the caveat if there is one."""
        return f"{title} ({self.caveat})" if self.caveat else title


class People(NamedTuple):
    """The crops of each part, under None if the data has no parts. A `test` part is the `gallery`."""

    parts: dict[Split | None, list[Crop]]
    notes: list[str]


def caveat_note(caveat: str) -> str:
    return (
        f"These are not cross-camera figures: {caveat}, and the figures lean high. "
        "Name the cameras in folders (Ada/cam1/), in file names or in a camera column."
    )


def read_people(source: Path) -> People:
    found, parts = read_data(source, people=True), defaultdict[Split | None, list[Crop]](list)
    if not any(sample.label for sample in found.samples):
        remedy = "Use a folder for each, or names like 0002_c1_7.jpg."
        raise DataError(" ".join([f"{source} has no crops of named people. {remedy}", *found.notes]))
    for sample in found.samples:
        if not sample.junk:
            part: Split | None = "gallery" if sample.split == "test" else sample.split
            parts[part].append(Crop(sample.path, sample.label or NOBODY, _camera(sample)))
    return People(dict(parts), found.notes)


def read_crops(source: Path) -> list[Crop]:
    """Return the crops of every part."""
    return [crop for crops in read_people(source).parts.values() for crop in crops]


def _camera(sample: Sample[Path]) -> int:
    """Return the camera's number, or a stable hash of its name. A table's group replaces a missing camera."""
    camera = sample.camera
    if sample.row and not sample.row.cells.get("camera") and (group := listed_group(sample)):
        camera = read_camera(group)
    if isinstance(camera, str):
        return _FIRST_NAMED_CAMERA + zlib.crc32(label_key(camera).encode())
    return UNKNOWN_CAMERA if camera is None else camera
