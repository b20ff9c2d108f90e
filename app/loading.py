"""Loading many images into a gallery, with labels and metadata from their paths or from a table."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import PurePath, PurePosixPath
from typing import Any, NamedTuple

from curvelens.models.errors import DataError, InputError
from curvelens.models.images.sources import ImageSource, chunked, is_system_file, may_be_image
from curvelens.models.progress import Report
from curvelens.models.validation import checked
from curvelens.serving.galleries.file_names import Sighting, read_camera, read_names
from curvelens.serving.galleries.options import Caption, Description, ImageCaptions
from curvelens.serving.galleries.results import Addition
from curvelens.serving.results import Failure
from curvelens.serving.spreadsheets.reading import Row, parse_table
from curvelens.serving.spreadsheets.times import read_times

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")

_REQUIRED = {"path": ("photo", "picture", "crop", "img", "image", "image path", "file", "file name", "file path")}
_OPTIONAL = {
    "label": ("id", "name", "class", "pid", "person id", "identity", "person"),
    "camera": ("cam", "cam id", "camera id"),
    "time": ("timestamp", "date time", "captured at", "taken"),
    "date": ("day",),
}
_CLASS = "class"
_ANSWERS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_CODE = re.compile(r"0\d|\+|\d{16}|\d+[eE]\d+$|\d+ (?!\d{3}\b)")
_IMAGES_PER_STEP, _BYTES_PER_STEP = 256, 100_000_000


class Entry(NamedTuple):
    image: ImageSource
    caption: Caption


class Load(NamedTuple):
    """The entries to add, and notes for `summary` on what was passed over."""

    entries: list[Entry]
    notes: list[str]


def from_upload(files: Sequence[ImageSource], *, people: bool = True) -> Load:
    """Reads all the files that a browser sent, images and tables alike. This is the entry point for pages."""
    tables = [file for file in files if file.name.lower().endswith((".csv", ".tsv"))]
    images = in_folder([file for file in files if file not in tables])
    if tables:
        return Load(from_table(tables[0].name, tables[0].read(), finder(images), people=people), [])
    return Load(from_names(images, people=people), [])


def from_names(images: Sequence[ImageSource], *, people: bool = True) -> list[Entry]:
    """Each image's name is its path within the folder that was chosen."""
    sightings = read_names([PurePath(image.name) for image in images], people=people)
    return [
        Entry(image, Caption(label=seen.person, metadata=_facts(seen)))
        for image, seen in zip(images, sightings, strict=True)
    ]


def from_table(
    name: str, content: bytes, find: Callable[[PurePosixPath], ImageSource], *, people: bool = True
) -> list[Entry]:
    """What a row leaves empty comes from its file's name. Columns that mean nothing here are kept as metadata."""
    if not (rows := parse_table(name, content, _REQUIRED, _OPTIONAL)):
        raise DataError(f"{name} has no rows under its header.")
    paths = [PurePosixPath(row["path"].replace("\\", "/")) for row in rows]
    stamps = {row.where: " ".join(filter(None, map(row.cells.get, ("date", "time")))) for row in rows}
    timed = [(where, stamp) for where, stamp in stamps.items() if stamp]
    times = dict(zip(dict(timed), read_times(timed), strict=True))
    entries = []
    sightings = read_names([PurePath(path.name) for path in paths], people=people)
    for row, path, seen in zip(rows, paths, sightings, strict=True):
        label = row.cells.get("label") or (None if "label" in row.cells else seen.person)
        metadata = _facts(seen) | _row_facts(row, times.get(row.where))
        try:
            entries.append(
                Entry(replace(find(path), name=str(path)), checked(Caption, {"label": label, "metadata": metadata}))
            )
        except InputError as error:
            raise DataError(f"{row.where}: {error.message}") from error
    return entries


def descriptions(name: str, content: bytes, attributes: Sequence[str]) -> list[Description]:
    """From a table with a row for each class, and a column for each attribute in any order."""
    rows = parse_table(name, content, {_CLASS: ("name", "label", "class name")}, dict.fromkeys(attributes, ()))
    if not rows:
        raise DataError(f"{name} has no rows under its header.")
    if missing := [attribute for attribute in attributes if attribute not in rows[0].cells]:
        more = f", and {len(missing) - 1:,} more" * (len(missing) > 1)
        raise DataError(f"{name} has no column for the attribute {missing[0]}{more}.")

    def value(row: Row, attribute: str) -> float:
        answer = _ANSWERS.get(row[attribute].casefold())
        return row.number(attribute) if answer is None else answer

    return [
        checked(Description, {"label": row[_CLASS], "attributes": {each: value(row, each) for each in attributes}})
        for row in rows
    ]


def in_folder(files: Sequence[ImageSource]) -> list[ImageSource]:
    """Of the files that a browser sends, the images, named from within the folder that was chosen."""
    paths = [PurePosixPath(file.name) for file in files]
    return [
        replace(file, name="/".join(path.parts[1:]) or file.name)
        for file, path in zip(files, paths, strict=True)
        if may_be_image(path.name) and not any(map(is_system_file, path.parts[1:-1]))
    ]


def finder(images: Sequence[ImageSource]) -> Callable[[PurePosixPath], ImageSource]:
    """For a table that came with its images: a row's image is the one whose path ends most like the row's."""
    by_ending = defaultdict(list)
    for image in images:
        parts = PurePosixPath(image.name).parts
        for start in range(len(parts)):
            by_ending[parts[start:]].append(image)

    def find(path: PurePosixPath) -> ImageSource:
        found = next(filter(None, (by_ending.get(path.parts[start:]) for start in range(len(path.parts)))), [])
        # Another person's folder may hold a file of the same name, so one path must end with the whole of the other.
        fitting = [image for image in found if path.match(glob.escape(image.name)) or image.name.endswith(f"/{path}")]
        if len(fitting) == 1:
            return fitting[0]
        return ImageSource.failing(str(path), f"{'Several' if fitting else 'None'} of the files sent go by this path.")

    return find


def overridden(entries: Iterable[Entry], given: Caption) -> list[Entry]:
    return [
        Entry(image, Caption(label=given.label or own.label, metadata=own.metadata | given.metadata))
        for image, own in entries
    ]


def load(
    add: Callable[[list[ImageSource], ImageCaptions], list[Addition | Failure]],
    entries: Sequence[Entry],
    report: Report,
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
    if doubled:
        first = doubled[0]
        sentences.append(
            f"Also under another label: {len(doubled):,}, such as {first.name} ({first.also_labelled[0]})."
        )
    return " ".join([*sentences, *notes])


def _facts(seen: Sighting) -> dict[str, Any]:
    facts = {"camera": seen.camera, "time": seen.time and seen.time.isoformat()}
    return {key: value for key, value in facts.items() if value is not None}


def _row_facts(row: Row, time: datetime | None) -> dict[str, Any]:
    facts: dict[str, Any] = {
        column: _value(replace(row, cells=row.rest), column) for column, text in row.rest.items() if text
    }
    if camera := row.cells.get("camera"):
        facts["camera"] = read_camera(camera)
    return facts | ({"time": time.isoformat()} if time else {})


def _value(row: Row, column: str) -> str | float:
    """A number where there is no doubt. Leading zeros, a plus or many digits mark a code, which stays text."""
    if not _CODE.match(row[column]):
        with suppress(DataError):
            return int(number) if (number := row.number(column)).is_integer() and abs(number) < 1e15 else number
    return row[column]
