"""What training asks of a table that lists images, beyond what a gallery does."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from curvelens.models.errors import DataError
from curvelens.serving.datasets.columns import TABLE_SUFFIXES
from curvelens.serving.datasets.file_names import Split, split_named
from curvelens.serving.datasets.reading import read_paths
from curvelens.serving.datasets.samples import Sample
from curvelens.serving.datasets.spreadsheets import Row
from curvelens.serving.galleries.fields import label_key

__all__ = ["TABLE_SUFFIXES", "checked_rows", "listed_images", "split_of"]


def listed_images(source: Path) -> list[Sample[Path]] | None:
    """Gives every image of data that comes with a table of images, and None for any other data."""
    with suppress(DataError):
        if (found := read_paths([source], people=True)).tables:
            return found.samples
    return None


def split_of(row: Row) -> Split:
    if (split := split_named(row["split"])) is None:
        raise DataError(f"{row.where}: the split is {row['split']!r}, not train, val or test.")
    return split


def checked_rows(samples: Sequence[Sample[Path]]) -> list[Sample[Path]]:
    """Refuses a row with no label or part. Typed labels that differ in letter case are one, unless single letters."""

    def key(label: str) -> str:
        return label if len(label) == 1 else label_key(label)

    rows = [sample.row for sample in samples if sample.row and "split" in sample.row.cells]
    for row in rows if any(row.cells["split"] for row in rows) else ():
        split_of(row)
    for sample in samples:
        if sample.row and sample.label_column and not sample.label:
            raise DataError(f"{sample.row.where}: {sample.label_column} is empty.")
    typed = Counter(sample.label for sample in samples if sample.label and sample.label_column)
    usual = {key(label): label for label, _ in reversed(typed.most_common())}
    usual |= {key(sample.label): sample.label for sample in samples if sample.label and not sample.label_column}
    return [
        replace(each, label=usual[key(each.label)]) if each.label and each.label_column else each for each in samples
    ]
