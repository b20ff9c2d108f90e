"""The checks that training makes of a table of images, beyond those of a gallery."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from curvelens.models.errors import DataError
from curvelens.serving.datasets.file_names import Split, split_named
from curvelens.serving.datasets.reading import read_paths
from curvelens.serving.datasets.samples import Sample
from curvelens.serving.datasets.spreadsheets import Row
from curvelens.serving.galleries.fields import label_key


def listed_images(source: Path) -> list[Sample[Path]] | None:
    """Return all the images if the data comes with a table of images, and otherwise None."""
    with suppress(DataError):
        if (found := read_paths([source], people=True)).tables:
            return found.samples
    return None


def split_of(row: Row) -> Split:
    if (split := split_named(row["split"])) is None:
        raise DataError(f"{row.where}: the split is {row['split']!r}, not train, val or test.")
    return split


def checked_rows(samples: Sequence[Sample[Path]]) -> list[Sample[Path]]:
    """Reject rows with no label or split. Merge labels that differ only in case, unless they are single letters."""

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
