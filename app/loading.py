"""Loading many images into a gallery, with labels and metadata from their paths or from a table.

With `people=False`, for a set of classes, no camera and no Market-style person is read from a path.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, NamedTuple

from curvelens.models.errors import DataError, InputError
from curvelens.models.images.sources import ImageSource, chunked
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
_IMAGES_PER_STEP, _BYTES_PER_STEP = 256, 100_000_000


class Entry(NamedTuple):
    image: ImageSource
    caption: Caption


class Load(NamedTuple):
    """The entries to add, and notes for `summary` on what was passed over."""

    entries: list[Entry]
    notes: list[str]


def from_paths(paths: Sequence[Path], *, people: bool = True) -> Load:
    """Reads the images, folders and tables that a command names."""
    return _load_of(read_paths(paths, people=people), ImageSource.from_path)


def from_upload(files: Sequence[ImageSource], *, people: bool = True) -> Load:
    """Reads all the files that a browser sent, images and tables alike."""
    sent = {PurePosixPath(file.name): file for file in files}

    def image(path: PurePosixPath) -> ImageSource:
        return sent.get(path) or ImageSource.failing(str(path), "None or several of the files sent go by this path.")

    return _load_of(read_upload({path: file.fetch for path, file in sent.items()}, people=people), image)


def from_names(images: Sequence[ImageSource], *, people: bool = True) -> list[Entry]:
    """Reads images that are each named by their path within one folder."""
    return from_upload([replace(image, name=f"folder/{image.name}") for image in images], people=people).entries


def descriptions(name: str, content: bytes, attributes: Sequence[str]) -> list[Description]:
    """Reads a table with a row for each class, and a column for each attribute."""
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
    """Each step is stored as it ends, and nothing is added twice, so a load that was cut off is simply run again."""
    results: list[Addition | Failure] = []
    for step in chunked((entry.image for entry in entries), _IMAGES_PER_STEP, _BYTES_PER_STEP):
        report("Adding", done := len(results), len(entries))
        results += add(step, ImageCaptions(captions=[entry.caption for entry in entries[done : done + len(step)]]))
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
    """Columns that mean nothing to a gallery, such as a group or a split, are kept under their headings."""
    time = time or time_in(sample.path.name)
    metadata: dict[str, Any] = {"camera": sample.camera, "time": time and time.isoformat()}
    if row := sample.row:
        used = {row.headings.get(column) for column in ("path", "camera", "date", "time", sample.label_column or "")}
        whole = replace(row, cells=row.by_heading)
        metadata |= {title: _value(whole, title) for title, text in whole.cells.items() if text and title not in used}
    return {key: value for key, value in metadata.items() if value is not None}


def _value(row: Row, column: str) -> str | float:
    """A number where there is no doubt. Leading zeros, a plus or many digits mark a code, which stays text."""
    if not _CODE.match(row[column]):
        with suppress(DataError):
            return int(number) if (number := row.number(column)).is_integer() and abs(number) < 1e15 else number
    return row[column]
