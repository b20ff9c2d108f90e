"""A folder per class, split into parts that share no group."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from curvelens.models.errors import DataError
from curvelens.models.images.sources import find_images, subfolders
from curvelens.serving.spreadsheets.reading import read_table

Part = Literal["train", "val", "test"]

SPLITS_FILE = "splits.csv"
_PART_NAMES: dict[str, Part] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True, slots=True)
class Example:
    path: Path
    label: str
    group: str


Parts = dict[Part, list[Example]]


def read_classes(folder: Path, group_pattern: re.Pattern[str] | None = None) -> list[Example]:
    """Every image under `folder/<label>`. With no pattern, each image is a group of its own."""
    examples = [
        Example(path, label.name, _group(path, folder, group_pattern))
        for label in subfolders(folder)
        for path in find_images([label])
    ]
    if not examples:
        raise DataError(f"{folder} holds no images in class folders. Put each class in a folder named after it.")
    return examples


def given_parts(folder: Path, group_pattern: re.Pattern[str] | None, splits: Path | None) -> Parts | None:
    """The split that comes with the data, as `train`, `val` and `test` folders or as a table of groups."""
    inner = subfolders(folder)
    if inner and all(sub.name.lower() in _PART_NAMES for sub in inner):
        parts = {_PART_NAMES[sub.name.lower()]: read_classes(sub, group_pattern) for sub in inner}
        if group_pattern:
            _refuse_overlap(parts)
        return parts
    if splits is None and not (folder / SPLITS_FILE).exists():
        return None
    if group_pattern is None:
        raise DataError("A table of splits needs a group pattern, which finds the group in each file's name.")
    return _split_by_table(read_classes(folder, group_pattern), splits or folder / SPLITS_FILE)


def hold_out(examples: list[Example], share: float, seed: int) -> tuple[list[Example], list[Example]]:
    """Split off about `share` of the groups, drawn alike from each mix of labels: (kept, held out)."""
    labels_of: dict[str, set[str]] = defaultdict(set)
    for example in examples:
        labels_of[example.group].add(example.label)
    strata: dict[frozenset[str], list[str]] = defaultdict(list)
    for group, labels in labels_of.items():
        strata[frozenset(labels)].append(group)

    rng = np.random.default_rng(seed)
    held: set[str] = set()
    for groups in strata.values():
        count = min(max(round(share * len(groups)), share > 0), len(groups) - 1)
        held.update(groups[index] for index in rng.permutation(len(groups))[:count])
    return [each for each in examples if each.group not in held], [each for each in examples if each.group in held]


def _group(path: Path, folder: Path, pattern: re.Pattern[str] | None) -> str:
    if pattern is None:
        return str(path.relative_to(folder))
    if match := pattern.search(path.name):
        return match.group().casefold()
    raise DataError(f"The group pattern {pattern.pattern} finds nothing in the name of {path}.")


def _split_by_table(examples: list[Example], table: Path) -> Parts:
    part_of: dict[str, Part] = {}
    for row in read_table(table, {"group": ("patient",), "split": ("part",)}):
        part = _PART_NAMES.get(row["split"].lower())
        if part is None:
            raise DataError(f"{row.where}: the split is {row['split']!r}, not train, val or test.")
        if part_of.setdefault(row["group"].casefold(), part) != part:
            raise DataError(f"{row.where}: the group {row['group']} is in two parts.")
    parts: Parts = {}
    for example in examples:
        if example.group not in part_of:
            raise DataError(f"{table} has no row for the group of {example.path.name}.")
        parts.setdefault(part_of[example.group], []).append(example)
    return parts


def _refuse_overlap(parts: Parts) -> None:
    part_of: dict[str, Part] = {}
    for part, examples in parts.items():
        for example in examples:
            if (first := part_of.setdefault(example.group, part)) != part:
                raise DataError(f"The group of {example.path.name} is in both {first} and {part}. Keep it in one.")
