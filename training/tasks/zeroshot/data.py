"""Zero-shot data: images or ready-made features, each class's attributes, and the proposed split of Xian et al."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from curvelens.models.errors import DataError
from curvelens.serving.datasets.lookup import Names, composed, written_path
from curvelens.serving.datasets.spreadsheets import read_text
from curvelens.serving.galleries.fields import label_key
from curvelens.training.tasks.fewshot.data import class_folders

_FEATURES, _SPLITS = "res101.mat", "att_splits.mat"
_CUB_ATTRIBUTES = "class_attribute_labels_continuous.txt"


@dataclass(frozen=True)
class ZeroShotSet:
    """A zero-shot data set. `samples` are paths or feature rows, and unseen classes occur only in the test part."""

    class_names: list[str]
    attribute_names: list[str]
    attributes: NDArray[np.float32]
    samples: NDArray[Any]
    classes: NDArray[np.int64]
    in_test: NDArray[np.bool_]

    @property
    def has_images(self) -> bool:
        return self.samples.ndim == 1

    @property
    def seen(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(self.class_names)), self.classes[~self.in_test])


def read_zero_shot(data: Path, lists: Path | None) -> ZeroShotSet:
    if (data / _FEATURES).is_file():
        return _from_feature_files(data)
    if not (found := next((lists or data).rglob(_CUB_ATTRIBUTES), None)):
        raise DataError(f"{lists or data} has neither {_CUB_ATTRIBUTES} nor {_FEATURES}: see docs/recipes.md.")
    return _from_cub_lists(data, lists or data, found)


def _from_feature_files(data: Path) -> ZeroShotSet:
    """Read the .mat files in which SUN, AWA1, AWA2 and CUB are published. MATLAB's indices start at 1."""
    try:
        features, splits = (loadmat(str(data / name), squeeze_me=True) for name in (_FEATURES, _SPLITS))
        parts = [np.ravel(splits[f"{part}_loc"]).astype(int) - 1 for part in ("trainval", "test_seen", "test_unseen")]
        used, attributes = np.concatenate(parts), splits["att"].T.astype(np.float32)
        names_file, unnamed = data / "predicates.txt", [f"attribute {at + 1}" for at in range(attributes.shape[1])]
        return ZeroShotSet(
            class_names=[str(name).strip() for name in splits["allclasses_names"]],
            attribute_names=_numbered_names(names_file) if names_file.is_file() else unnamed,
            attributes=attributes,
            samples=features["features"].T[used].astype(np.float32),
            classes=features["labels"][used].astype(np.int64) - 1,
            in_test=np.arange(len(used)) >= len(parts[0]),
        )
    except (OSError, ValueError, LookupError, MatReadError) as error:
        raise DataError(f"{data} needs {_FEATURES} and {_SPLITS} as they are published ({error}).") from error


def _from_cub_lists(data: Path, lists: Path, attribute_file: Path) -> ZeroShotSet:
    def listed(name: str) -> Path:
        return next(lists.rglob(name), lists / name)

    names, found = _numbered_names(listed("classes.txt")), Names(class_folders(data).items())
    folders = {name: paths for name in names if (paths := found.get(name))}
    attribute_names = _numbered_names(listed("attributes.txt"))
    try:
        attributes = np.loadtxt(attribute_file, np.float32, ndmin=2)
    except ValueError as error:
        raise DataError(f"{attribute_file} is not a table of numbers: {error}") from error
    if attributes.shape != (len(names), len(attribute_names)):
        raise DataError(f"{attribute_file} needs {len(names)} rows of {len(attribute_names)} numbers.")
    if missing := [name for name in names if name not in folders]:
        raise DataError(f"{data} has no folder for the class {missing[0]}.")
    unseen = {label_key(name) for line in _lines(listed("testclasses.txt")) for name in (line, *line.split())}
    # Match by file stem, since copies of CUB use different image formats.
    held = {label_key(written_path(line.split()[0]).stem) for line in _lines(listed("test_seen_PS.txt"))}
    paths = [path for name in names for path in folders[name]]
    return ZeroShotSet(
        class_names=names,
        attribute_names=attribute_names,
        attributes=attributes,
        samples=np.array(paths, object),
        classes=np.arange(len(names)).repeat([len(folders[name]) for name in names]),
        in_test=np.array([label_key(path.parent.name) in unseen or label_key(path.stem) in held for path in paths]),
    )


def _numbered_names(file: Path) -> list[str]:
    """Return the names from a file whose lines are a number and a name."""
    return [line.split(maxsplit=1)[-1] for line in _lines(file)]


def _lines(file: Path) -> list[str]:
    return list(filter(None, map(str.strip, composed(read_text(file)).splitlines())))
