"""Loading many images into a gallery, with labels and metadata from their paths or from a table.

`people=False` is for a set of classes: then no camera and no person id is parsed from Market-1501-style file names.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, NamedTuple

from curvelens.app.splitting import parts
from curvelens.models.errors import DataError, InputError
from curvelens.models.images.sources import ImageSource
from curvelens.models.progress import ProgressCallback
from curvelens.models.validation import checked
from curvelens.serving.datasets.attributes import read_attributes
from curvelens.serving.datasets.columns import TABLE_SUFFIXES as TABLE_SUFFIXES
from curvelens.serving.datasets.file_names import time_in
from curvelens.serving.datasets.reading import read_paths, read_upload
from curvelens.serving.datasets.samples import Dataset, Sample
from curvelens.serving.datasets.spreadsheets import Row
from curvelens.serving.datasets.times import read_times
from curvelens.serving.galleries.options import Caption, Description, ImageCaptions
from curvelens.serving.galleries.results import Addition
from curvelens.serving.results import Failure

_CODE = re.compile(r"0\d|\+|\d{16}|\d+[eE]\d+$|\d+ (?!\d{3}\b)")
"""Matches text that looks like a number but is an identifier, such as 007, +4930, a card number or 1E5."""


class Entry(NamedTuple):
    image: ImageSource
    caption: Caption


class Load(NamedTuple):
    """The entries to add, and notes for `summary` on the files that were skipped."""

    entries: list[Entry]
    notes: list[str]


def from_paths(paths: Sequence[Path], *, people: bool = True) -> Load:
    """Read the images, folders and tables that a command names."""
    return _load_of(read_paths(paths, people=people), ImageSource.from_path)


def from_upload(files: Sequence[ImageSource], *, people: bool = True) -> Load:
    """Read all the files that a browser sent, images and tables alike."""
    sent = {PurePosixPath(file.name): file for file in files}

    def image(path: PurePosixPath) -> ImageSource:
        return sent.get(path) or ImageSource.failing(str(path), "None or several of the files sent go by this path.")

    return _load_of(read_upload({path: file.fetch for path, file in sent.items()}, people=people), image)


def descriptions(name: str, content: bytes, attributes: Sequence[str]) -> list[Description]:
    """Read a table with a row for each class, and a column for each attribute."""
    classes = read_attributes(name, content, attributes)
    return [checked(Description, {"label": label, "attributes": values}) for label, values in classes]


def overridden(entries: Iterable[Entry], given: Caption) -> list[Entry]:
    return [
        Entry(image, Caption(label=given.label or own.label, metadata=own.metadata | given.metadata))
        for image, own in entries
    ]


def load(
    add: Callable[[list[ImageSource], ImageCaptions], list[Addition | Failure]],
    entries: Sequence[Entry],
    report: ProgressCallback,
) -> list[Addition | Failure]:
    """Add the entries in parts. Each is stored at once and none twice, so an interrupted load can just be run again."""
    images, results = [entry.image for entry in entries], list[Addition | Failure]()
    for part in parts(images, report, "Adding"):
        results += add(images[part], ImageCaptions(captions=[entry.caption for entry in entries[part]]))
    return results


def summary(results: Sequence[Addition | Failure], notes: Sequence[str] = ()) -> str:
    kept = [result for result in results if isinstance(result, Addition)]
    added, doubled = sum(each.added for each in kept), [each for each in kept if each.added and each.also_labelled]
    sentences = [f"Added {added:,}."]
    if len(kept) > added:
        sentences.append(f"There already: {len(kept) - added:,}.")
    if len(results) > len(kept):
        sentences.append(f"Could not be used: {len(results) - len(kept):,}.")
    if unlabelled := sum(each.label is None for each in kept):
        sentences.append(f"With no label: {unlabelled:,}.")
    if warned := sum(bool(each.warnings) for each in kept):
        sentences.append(f"With a warning: {warned:,}.")
    if doubled:
        first = doubled[0]
        sentences.append(
            f"Also under another label: {len(doubled):,}, such as {first.name} ({first.also_labelled[0]})."
        )
    return " ".join([*sentences, *notes])


def _load_of[File: PurePath](found: Dataset[File], image: Callable[[File], ImageSource]) -> Load:
    times = _times([sample.row for sample in found.samples if sample.row])
    entries = []
    for sample in found.samples:
        where = sample.row.where if sample.row else sample.name
        try:
            caption = checked(Caption, {"label": sample.label, "metadata": _metadata(sample, times.get(where))})
        except InputError as error:
            raise DataError(f"{where}: {error.message}") from error
        entries.append(Entry(replace(image(sample.path), name=sample.name), caption))
    return Load(entries, found.notes)


def _times(rows: Sequence[Row]) -> dict[str, datetime]:
    stamps = {row.where: " ".join(filter(None, map(row.cells.get, ("date", "time")))) for row in rows}
    timed = [(where, stamp) for where, stamp in stamps.items() if stamp]
    return dict(zip(dict(timed), read_times(timed), strict=True))


def _metadata[File: PurePath](sample: Sample[File], time: datetime | None) -> dict[str, Any]:
    """Collect the camera and the time. Any other column, such as a group or a split, is kept under its heading."""
    time = time or time_in(sample.path.name)
    metadata: dict[str, Any] = {"camera": sample.camera, "time": time and time.isoformat()}
    if row := sample.row:
        used = {row.headings.get(column) for column in ("path", "camera", "date", "time", sample.label_column or "")}
        whole = replace(row, cells=row.by_heading)
        metadata |= {title: _value(whole, title) for title, text in whole.cells.items() if text and title not in used}
    return {key: value for key, value in metadata.items() if value is not None}


def _value(row: Row, column: str) -> str | float:
    """Return a cell as a number, unless it is text or looks like an identifier."""
    if not _CODE.match(row[column]):
        with suppress(DataError):
            return int(number) if (number := row.number(column)).is_integer() and abs(number) < 1e15 else number
    return row[column]
