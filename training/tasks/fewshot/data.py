"""Few-shot data: classes divided into parts, in the layouts that the public sets come in.

miniImageNet and tieredImageNet have `train`, `val` and `test` folders, or tables of those names. CUB, CIFAR-FS and
FC100 have lists of each part's classes, whose folders may then lie at any depth.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from curvelens.models.errors import DataError
from curvelens.models.images.sources import find_images
from curvelens.serving.datasets.lookup import Names, composed
from curvelens.serving.datasets.spreadsheets import read_text
from curvelens.training.data.examples import Example, Part
from curvelens.training.data.folders import given_parts, read_classes
from curvelens.training.tasks.fewshot.cifar import FC100, SUPERCLASSES

PathsByClass = dict[str, list[Path]]

_PARTS: tuple[Part, ...] = ("train", "val", "test")


def read_parts(data: Path, splits: Path | None) -> dict[Part, PathsByClass] | None:
    """Return the classes of each part, or None for plain class folders, which have no split."""
    if splits:
        return _split_by_lists(data, splits)
    if parts := given_parts(data, None, None):
        return {part: by_class(examples) for part, examples in parts.items()}
    return None


def read_part(data: Path, splits: Path | None, part: Part) -> PathsByClass:
    """Return the classes of one part, or all the classes if the data has no split."""
    if (parts := read_parts(data, splits)) is None:
        return by_class(read_classes(data))
    if part not in parts:
        raise DataError(f"{data} has no {part} part. Its parts are {', '.join(parts)}.")
    return parts[part]


def training_parts(data: Path, splits: Path | None, val_share: float, seed: int) -> tuple[PathsByClass, PathsByClass]:
    """Return disjoint training and validation classes, holding some out if the data has no such split."""
    parts = read_parts(data, splits) or {}
    train = read_part(data, splits, "train")
    if "val" in parts and not parts["val"].keys() & train.keys():
        return train, parts["val"]
    train = {name: [*paths, *parts.get("val", {}).get(name, ())] for name, paths in train.items()}
    if len(usable := sorted(name for name, paths in train.items() if len(paths) > 1)) < 4:
        needed = "It takes four, to train on some and choose on the others."
        raise DataError(f"{data} has {len(usable)} classes with more than one image. {needed}")
    count = min(max(2, round(val_share * len(usable))), len(usable) - 2)
    held = set(np.random.default_rng(seed).permutation(usable)[:count])
    val = {name: paths for name, paths in train.items() if name in held}
    return {name: paths for name, paths in train.items() if name not in held}, val


def at_most(classes: PathsByClass, count: int | None) -> PathsByClass:
    """Keep at most `count` evenly spaced images of each class."""
    return {
        name: [paths[at] for at in np.linspace(0, len(paths) - 1, min(count or len(paths), len(paths)), dtype=int)]
        for name, paths in classes.items()
    }


def by_class(examples: list[Example]) -> PathsByClass:
    classes = defaultdict(list)
    for example in examples:
        classes[example.label].append(example.path)
    return dict(classes)


def class_folders(data: Path) -> PathsByClass:
    """Return the images of every folder, at any depth. Folders with the same name form one class."""
    return by_class([Example(path, composed(path.parent.name), "") for path in find_images([data])])


def _split_by_lists(data: Path, splits: Path) -> dict[Part, PathsByClass]:
    found = class_folders(data)
    folders, parts = Names((name, name) for name in found), dict[Part, PathsByClass]()
    for part, listed in _class_lists(splits, sorted(found)).items():
        names = [each for name in listed for each in ([name] if name in found else SUPERCLASSES.get(name, [name]))]
        names = [folders.get(name) or name for name in names]
        if not names:
            raise DataError(f"The list of {part} classes in {splits} is empty.")
        if missing := [name for name in names if name not in found]:
            raise DataError(f"{splits.name} lists the class {missing[0]}, and {data} has no folder of that name.")
        if twice := [name for name in names for other in parts.values() if name in other]:
            raise DataError(f"The class {twice[0]} is in {part} and in another part.")
        parts[part] = {name: found[name] for name in names}
    return parts


def _class_lists(splits: Path, found: list[str]) -> Mapping[Part, Sequence[str]]:
    """Return each part's class names from a folder of lists, or from the built-in splits `fc100` and `cub`."""
    if splits.name == "fc100" and not splits.exists():
        return FC100
    if splits.name == "cub" and not splits.exists():
        return {"train": found[::2], "val": found[1::4], "test": found[3::4]}
    files = {
        part: file for part in _PARTS for suffix in ("json", "txt") if (file := splits / f"{part}.{suffix}").is_file()
    }
    if not files:
        raise DataError(f"{splits} has no list of classes, such as train.json or test.txt.")
    return {part: _read_class_list(file) for part, file in files.items()}


def _read_class_list(file: Path) -> list[str]:
    if file.suffix == ".txt":
        return list(filter(None, map(str.strip, read_text(file).splitlines())))
    try:
        return [entry[-1] if isinstance(entry, list) else str(entry) for entry in json.loads(read_text(file))]
    except (ValueError, TypeError, IndexError) as error:
        raise DataError(f"{file} is not a JSON list of class names.") from error
