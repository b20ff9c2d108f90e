"""Reads a user's folder or table as labelled examples, with the split that comes with it."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from curvelens.models.errors import DataError
from curvelens.models.images.sources import readable, subfolders
from curvelens.serving.datasets.columns import COLUMNS
from curvelens.serving.datasets.file_names import Split, split_named
from curvelens.serving.datasets.lookup import composed
from curvelens.serving.datasets.reading import folders_leading_to, read_paths
from curvelens.serving.datasets.samples import Dataset, Sample
from curvelens.serving.datasets.spreadsheets import Row, read_table
from curvelens.serving.datasets.totals import without_totals
from curvelens.serving.galleries.fields import label_key
from curvelens.training.data.examples import Example, Part, Parts, check_no_overlap

SPLITS_FILE = "splits.csv"

_SPLIT_COLUMNS = {column: COLUMNS[column] for column in ("group", "split")}


def read_data(source: Path, *, people: bool = False) -> Dataset[Path]:
    """Read a folder or a table. If the data has a split, images outside it are left out with a note."""
    found = read_paths([source], people=people, ignore=[source / SPLITS_FILE])
    samples = _checked_rows(found.samples)
    if splits := {sample.split for sample in samples} - {None}:
        if "train" not in splits and any(sample.row and sample.split for sample in samples):
            # A lone `val.csv` picks some images out of the class folders.
            samples = [each if each.split or not each.label else replace(each, split="train") for each in samples]
        found.notes += _left_out([sample for sample in samples if not sample.split], "lie in no part")
        samples = [sample for sample in samples if sample.split]
    return replace(found, samples=samples)


def read_classes(source: Path, group_pattern: re.Pattern[str] | None = None) -> list[Example]:
    """Return every image that has a label, from its folder or a table."""
    return [_example(sample, group_pattern) for sample in _labelled(source)]


def given_parts(source: Path, group_pattern: re.Pattern[str] | None, splits: Path | None) -> Parts | None:
    """Return the data's own split, if any: `train`, `val` and `test` folders, a column, or a table of groups."""
    samples, parts = [sample for sample in read_data(source).samples if sample.label], dict[Part, list[Example]]()
    for sample in samples:
        if sample.split:
            parts.setdefault(_part(sample.split), []).append(_example(sample, group_pattern))
    if parts:
        check_no_overlap(parts)
        return _spelled_as_in_training(parts)
    if splits is None and not (source / SPLITS_FILE).exists():
        return None
    if group_pattern is None and not any(map(listed_group, samples)):
        raise DataError("A table of splits needs a group pattern, which finds the group in each file's name.")
    return _split_by_table(read_classes(source, group_pattern), splits or source / SPLITS_FILE)


def unused_notes(source: Path) -> list[str]:
    """Return notes on the files and folders in the data that are not used."""
    found = read_data(source)
    loose = [sample for sample in found.samples if not sample.label]
    notes = found.notes + _left_out(loose, "have no label")
    if found.tables or not source.is_dir():
        return notes
    used = folders_leading_to((sample.path for sample in found.samples), source)
    above = {folder.parent for folder in used - {source}}
    unused = sorted(sub for folder in above for sub in subfolders(folder) if sub not in used)
    return notes + [f"The folder {readable(sub.relative_to(source))} has no images that are used." for sub in unused]


def listed_group(sample: Sample[Path]) -> str:
    return label_key(sample.row.cells.get("group", "")) if sample.row else ""


def example_group(sample: Sample[Path], pattern: re.Pattern[str] | None) -> str:
    if (listed := listed_group(sample)) or pattern is None:
        return listed or str(sample.path)
    if match := pattern.search(composed(sample.path.name)):
        return label_key(match.group())
    raise DataError(f"The group pattern {pattern.pattern} finds nothing in the name of {sample.path}.")


def _labelled(source: Path) -> list[Sample[Path]]:
    found = read_data(source)
    if labelled := [sample for sample in found.samples if sample.label]:
        return labelled
    remedy = "Put each class in a folder named after it, or list them in a table with the columns path and label."
    raise DataError(" ".join([f"{source} holds no images in class folders. {remedy}", *found.notes]))


def _left_out(samples: list[Sample[Path]], why: str) -> list[str]:
    return [f"{len(samples):,} files, such as {samples[0].name}, {why}, and are left out."] if samples else []


def _example(sample: Sample[Path], pattern: re.Pattern[str] | None) -> Example:
    return Example(sample.path, sample.label or "", example_group(sample, pattern))


def _part(split: Split) -> Part:
    return "test" if split == "query" or split == "gallery" else split


def _spelled_as_in_training(parts: Parts) -> Parts:
    known = {example.label for example in parts.get("train", ())}
    usual = {label_key(label): label for label in known}
    return {
        part: [
            each if each.label in known else replace(each, label=usual.get(label_key(each.label), each.label))
            for each in examples
        ]
        for part, examples in parts.items()
    }


def _split_by_table(examples: list[Example], table: Path) -> Parts:
    part_of: dict[str, Part] = {}
    groups, rows = {example.group for example in examples}, read_table(table, _SPLIT_COLUMNS)
    kept = len(without_totals(rows, "group"))
    for row in rows[:kept] + [row for row in rows[kept:] if label_key(row.cells["group"]) in groups]:
        if part_of.setdefault(label_key(row["group"]), part := _part(_split_of(row))) != part:
            raise DataError(f"{row.where}: the group {row['group']} is in two parts.")
    parts: Parts = {}
    for example in examples:
        if example.group not in part_of:
            raise DataError(f"{table} has no row for the group of {example.path.name}.")
        parts.setdefault(part_of[example.group], []).append(example)
    return parts


def listed_images(source: Path) -> list[Sample[Path]] | None:
    """Return all the images if the data comes with a table of images, and otherwise None."""
    with suppress(DataError):
        if (found := read_paths([source], people=True)).tables:
            return found.samples
    return None


def _split_of(row: Row) -> Split:
    if (split := split_named(row["split"])) is None:
        raise DataError(f"{row.where}: the split is {row['split']!r}, not train, val or test.")
    return split


def _checked_rows(samples: Sequence[Sample[Path]]) -> list[Sample[Path]]:
    """Reject rows with no label or split. Merge labels that differ only in case, unless they are single letters."""

    def key(label: str) -> str:
        return label if len(label) == 1 else label_key(label)

    rows = [sample.row for sample in samples if sample.row and "split" in sample.row.cells]
    for row in rows if any(row.cells["split"] for row in rows) else ():
        _split_of(row)
    for sample in samples:
        if sample.row and sample.label_column and not sample.label:
            raise DataError(f"{sample.row.where}: {sample.label_column} is empty.")
    typed = Counter(sample.label for sample in samples if sample.label and sample.label_column)
    usual = {key(label): label for label, _ in reversed(typed.most_common())}
    usual |= {key(sample.label): sample.label for sample in samples if sample.label and not sample.label_column}
    return [
        replace(each, label=usual[key(each.label)]) if each.label and each.label_column else each for each in samples
    ]
