"""A user's data, as class folders or as a table, and the parts that it comes in."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path

from curvelens.models.errors import DataError
from curvelens.models.images.sources import find_images, images_in, readable, subfolders
from curvelens.serving.spreadsheets.reading import read_table
from curvelens.training.data.examples import PART_NAMES, Example, Part, Parts, refuse_overlap
from curvelens.training.data.label_tables import Listed, listed_images, part_named

SPLITS_FILE = "splits.csv"


def read_classes(source: Path, group_pattern: re.Pattern[str] | None = None) -> list[Example]:
    """Every image under `source/<label>`, or in its table."""
    if listed := listed_images(source):
        return [_example(each, group_pattern) for each in listed]
    labels = {folder: unicodedata.normalize("NFC", readable(Path(folder.name))) for folder in subfolders(source)}
    examples = [
        Example(path, label, group_of(path, group_pattern))
        for folder, label in labels.items()
        for path in find_images([folder])
    ]
    if not examples:
        raise DataError(f"{source} holds no images in class folders. Put each class in a folder named after it.")
    return examples


def given_parts(source: Path, group_pattern: re.Pattern[str] | None, splits: Path | None) -> Parts | None:
    """The split that comes with the data: `train`, `val` and `test` folders, a column, or a table of groups."""
    listed, parts = listed_images(source), dict[Part, list[Example]]()
    for each in listed or ():
        if each.part:
            parts.setdefault(each.part, []).append(_example(each, group_pattern))
    for part, folder in {} if listed else part_folders(source).items():
        parts[part] = read_classes(folder, group_pattern)
    if parts:
        refuse_overlap(parts)
        return _spelled_as_in_training(parts)
    if splits is None and not (source / SPLITS_FILE).exists():
        return None
    if group_pattern is None and not (listed and listed[0].group):
        raise DataError("A table of splits needs a group pattern, which finds the group in each file's name.")
    return _split_by_table(read_classes(source, group_pattern), splits or source / SPLITS_FILE)


def part_folders(source: Path) -> dict[Part, Path]:
    """Folders named after parts, that hold class folders. A class that is called `train` holds images alone."""
    named = {PART_NAMES[sub.name.lower()]: sub for sub in subfolders(source) if sub.name.lower() in PART_NAMES}
    return {part: folder for part, folder in named.items() if subfolders(folder)}


def passed_over(source: Path) -> list[str]:
    """What lies in the data's folder and is not used."""
    if listed_images(source):
        return []
    parts, notes = list(part_folders(source).values()), list[str]()
    if parts:
        notes += [
            f"The folder {sub.name} is not a part with class folders." for sub in subfolders(source) if sub not in parts
        ]
    for folder in parts or [source]:
        inner = [sub for sub in subfolders(folder) if not any(find_images([sub]))]
        notes += [f"The class folder {sub.relative_to(source)} has no images." for sub in inner]
        if loose := images_in(folder):
            notes.append(f"{len(loose)} files, such as {loose[0].relative_to(source)}, lie in no class folder.")
    return notes


def _example(listed: Listed, pattern: re.Pattern[str] | None) -> Example:
    return Example(listed.path, listed.label, listed.group or group_of(listed.path, pattern))


def group_of(path: Path, pattern: re.Pattern[str] | None) -> str:
    if pattern is None:
        return str(path)
    if match := pattern.search(path.name):
        return match.group().casefold()
    raise DataError(f"The group pattern {pattern.pattern} finds nothing in the name of {path}.")


def _spelled_as_in_training(parts: Parts) -> Parts:
    known = {example.label for example in parts.get("train", ())}
    usual = {label.casefold(): label for label in known}
    return {
        part: [
            each if each.label in known else replace(each, label=usual.get(each.label.casefold(), each.label))
            for each in examples
        ]
        for part, examples in parts.items()
    }


def _split_by_table(examples: list[Example], table: Path) -> Parts:
    part_of: dict[str, Part] = {}
    for row in read_table(table, {"group": ("patient",), "split": ("part",)}):
        if part_of.setdefault(row["group"].casefold(), part := part_named(row)) != part:
            raise DataError(f"{row.where}: the group {row['group']} is in two parts.")
    parts: Parts = {}
    for example in examples:
        if example.group not in part_of:
            raise DataError(f"{table} has no row for the group of {example.path.name}.")
        parts.setdefault(part_of[example.group], []).append(example)
    return parts
