"""The result of reading a data set: its samples, with their labels, splits and cameras."""

from dataclasses import dataclass, field
from pathlib import PurePath

from curvelens.serving.datasets.file_names import Camera, Split
from curvelens.serving.datasets.spreadsheets import Row


@dataclass(frozen=True, slots=True)
class Sample[File: PurePath]:
    """One image and its annotations. `name` is its path as written in its table, or within the chosen folder."""

    path: File
    name: str
    label: str | None
    split: Split | None
    camera: Camera | None
    junk: bool
    row: Row | None = None
    label_column: str | None = None


@dataclass
class Dataset[File: PurePath]:
    """Samples, the tables that list some of them, and notes for the user on what was skipped."""

    samples: list[Sample[File]] = field(default_factory=list)
    tables: list[File] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
