"""Few-shot data: classes divided into parts, in the layouts that the public sets come in.

miniImageNet and tieredImageNet have `train`, `val` and `test` folders, or tables of those names. CUB, CIFAR-FS and
FC100 have lists of each part's classes, whose folders may then lie at any depth.
"""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from curvelens.models.errors import DataError
from curvelens.models.images.sources import find_images, subfolders
from curvelens.serving.spreadsheets.reading import read_table, read_text
from curvelens.training.data.folders import Example, Part, given_parts, read_classes
from curvelens.training.fewshot.cifar import SUPERCLASSES

Classes = dict[str, list[Path]]

_PARTS: tuple[Part, ...] = ("train", "val", "test")


def read_parts(data: Path, splits: Path | None) -> dict[Part, Classes] | None:
    """None for plain class folders, which come with no split."""
    if splits:
        return _by_lists(data, splits)
    if tables := {part: table for part in _PARTS if (table := data / f"{part}.csv").is_file()}:
        return {part: _by_table(table, data / "images") for part, table in tables.items()}
    if any(folder.name.lower() == "train" for folder in subfolders(data)) and (parts := given_parts(data, None, None)):
        return {part: by_class(examples) for part, examples in parts.items()}
    return None


def read_part(data: Path, splits: Path | None, part: Part) -> Classes:
    """One part of data that comes in parts, and all of data that does not."""
    if (parts := read_parts(data, splits)) is None:
        return by_class(read_classes(data))
    if part not in parts:
        raise DataError(f"{data} has no {part} part. Its parts are {', '.join(parts)}.")
    return parts[part]


def training_parts(data: Path, splits: Path | None, val_share: float, seed: int) -> tuple[Classes, Classes]:
    """With no validation part, some whole classes are held out."""
    parts = read_parts(data, splits) or {}
    train = read_part(data, splits, "train")
    if "val" in parts:
        return train, parts["val"]
    if len(train) < 4:
        raise DataError(f"{data} has {len(train)} classes. It takes four, to train on some and choose on the others.")
    count = min(max(2, round(val_share * len(train))), len(train) - 2)
    held = set(np.random.default_rng(seed).permutation(sorted(train))[:count])
    return {name: train[name] for name in train if name not in held}, {
        name: train[name] for name in train if name in held
    }


def at_most(classes: Classes, count: int | None) -> Classes:
    """Images at even steps through each class."""
    return {
        name: [paths[at] for at in np.linspace(0, len(paths) - 1, min(count or len(paths), len(paths)), dtype=int)]
        for name, paths in classes.items()
    }


def by_class(examples: list[Example]) -> Classes:
    classes = defaultdict(list)
    for example in examples:
        classes[example.label].append(example.path)
    return dict(classes)


def class_folders(data: Path) -> Classes:
    """Every folder of images, at any depth. Folders of one name are one class."""
    return by_class([Example(path, path.parent.name, "") for path in find_images([data])])


def _by_table(table: Path, images: Path) -> Classes:
    rows = read_table(table, {"filename": ("file", "path", "image"), "label": ("class",)})
    return by_class([Example(images / row["filename"], row["label"], "") for row in rows])


def _by_lists(data: Path, splits: Path) -> dict[Part, Classes]:
    found = class_folders(data)
    lists = {
        part: file for part in _PARTS for suffix in ("json", "txt") if (file := splits / f"{part}.{suffix}").is_file()
    }
    if not lists:
        raise DataError(f"{splits} has no list of classes, such as train.json or test.txt.")
    parts: dict[Part, Classes] = {}
    for part, file in lists.items():
        names = [
            each for name in _listed(file) for each in ([name] if name in found else SUPERCLASSES.get(name, [name]))
        ]
        if missing := [name for name in names if name not in found]:
            raise DataError(f"{file} lists the class {missing[0]}, and {data} has no folder of that name.")
        if twice := [name for name in names for other in parts.values() if name in other]:
            raise DataError(f"The class {twice[0]} is in {part} and in another part.")
        parts[part] = {name: found[name] for name in names}
    return parts


def _listed(file: Path) -> list[str]:
    if file.suffix == ".txt":
        return list(filter(None, map(str.strip, read_text(file).splitlines())))
    try:
        return [entry[-1] if isinstance(entry, list) else str(entry) for entry in json.loads(read_text(file))]
    except (ValueError, TypeError, IndexError) as error:
        raise DataError(f"{file} is not a JSON list of class names.") from error
