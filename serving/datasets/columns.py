"""The columns of a table that lists images: a path, and perhaps a label, camera, time, group and split."""

from collections.abc import Collection, Sequence
from pathlib import PurePath

from curvelens.models.errors import DataError
from curvelens.serving.datasets.spreadsheets import Row, parse_table
from curvelens.serving.datasets.totals import without_totals

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")

_PATH = {
    "path": ("photo", "picture", "crop", "img", "image", "image name", "image path", "file", "file name", "file path")
}
COLUMNS = {
    "camera": ("cam", "camera name", "camera no", "camera number", "cam id", "camera id"),
    "time": ("timestamp", "date time", "captured at", "taken"),
    "date": ("day",),
    "group": ("slide", "patient id", "patient", "group id"),
    "split": ("set", "part"),
}
_PERSON_COLUMNS = ("person", "identity", "person id", "pid", "class", "name", "id")
_CLASS_COLUMNS = ("class", "class name", "category")
_AMBIGUOUS_COLUMNS = ("name", "id")


def is_table(path: PurePath) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES


def image_rows(name: str, content: bytes) -> list[Row]:
    labels = dict.fromkeys(("label", *_PERSON_COLUMNS, *_CLASS_COLUMNS), ())
    if not (rows := without_totals(parse_table(name, content, _PATH, COLUMNS | labels), "path")):
        raise DataError(f"{name} has no rows under its header.")
    return rows


def label_column(name: str, rows: Sequence[Row], *, people: bool, in_class_folders: bool) -> str | None:
    """Choose the column that holds the labels, and raise if two are equally likely."""
    columns = set(rows[0].cells)
    if "label" in columns:
        return "label"
    if in_class_folders:  # A column of unique values names the images, so it must not override the folders.
        columns -= {each for each in _AMBIGUOUS_COLUMNS if len({row.cells.get(each) for row in rows}) == len(rows)}
    person, kind = _first(_PERSON_COLUMNS, columns), _first(_CLASS_COLUMNS, columns)
    if person is None or kind in (None, person):
        return person or kind
    if people and person != "name":
        return person
    if person == "id":
        return kind
    first, second = (rows[0].headings[each] for each in (person, kind or person))
    raise DataError(f"In {name}, either {first} or {second} could be the label. Rename one of these columns to label.")


def _first(wanted: Sequence[str], columns: Collection[str]) -> str | None:
    return next((column for column in wanted if column in columns), None)
