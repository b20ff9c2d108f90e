"""Data that is listed in a table: a row for each image, with its path, its label and perhaps its group and part."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from curvelens.models.errors import DataError
from curvelens.models.images.sources import find_images, subfolders
from curvelens.serving.spreadsheets.reading import Row, parse_table
from curvelens.training.data.examples import PART_NAMES, Part

_REQUIRED = {
    "path": ("image", "photo", "image name", "image path", "file", "file name", "file path"),
    "label": ("person", "category", "class name", "class"),
}
_OPTIONAL = {"group": ("slide", "patient id", "patient", "group id"), "split": ("set", "part"), "camera": ()}
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


@dataclass(frozen=True, slots=True)
class Listed:
    path: Path
    label: str
    group: str
    part: Part | None
    camera: str


def listed_images(source: Path) -> list[Listed] | None:
    """From a table, or from the tables in a folder that has no class folders. None for any other folder."""
    if source.is_file():
        return _in_one_spelling(_read(source, _rows(source), None))
    tables = {table: rows for table in _candidates(source) if (rows := _rows_if_any(table))}
    if not tables or _has_class_folders(source):
        return None
    if len(tables) > 1 and not all(table.stem.lower() in PART_NAMES for table in tables):
        raise DataError(f"{source} has several tables of labels: {', '.join(t.name for t in tables)}. Name one.")
    return _in_one_spelling(
        [each for table, rows in tables.items() for each in _read(table, rows, PART_NAMES.get(table.stem.lower()))]
    )


def part_named(row: Row) -> Part:
    if (part := PART_NAMES.get(row["split"].lower())) is None:
        raise DataError(f"{row.where}: the split is {row['split']!r}, not train, val or test.")
    return part


def _candidates(folder: Path) -> list[Path]:
    files = folder.iterdir() if folder.is_dir() else ()
    return sorted(path for path in files if path.suffix.lower() in TABLE_SUFFIXES and not path.name.startswith("."))


def _has_class_folders(folder: Path) -> bool:
    inner = subfolders(folder)
    classes = [each for sub in inner for each in (subfolders(sub) if sub.name.lower() in PART_NAMES else [sub])]
    return sum(any(find_images([each])) for each in classes) > 1


def _rows(table: Path) -> list[Row]:
    return parse_table(str(table), table.read_bytes(), _REQUIRED, _OPTIONAL)


def _rows_if_any(table: Path) -> list[Row]:
    try:
        return _rows(table)
    except DataError:
        return []  # Some other table.


def _read(table: Path, rows: list[Row], part: Part | None) -> list[Listed]:
    roots = (table.parent, table.parent / "images", table.with_suffix(""))

    @cache
    def entries(folder: Path) -> dict[str, Path]:
        return {_folded(path.name): path for path in folder.iterdir()} if folder.is_dir() else {}

    def loosely(root: Path, written: Path) -> Path:
        """As on Windows and macOS, where the table may have been written."""
        for name in written.parts:
            root = entries(root).get(_folded(name), root / name)
        return root

    def locate(text: str) -> Path:
        written = Path(text.replace("\\", "/"))
        tried = (path for root in roots for path in (root / written, loosely(root, written)))
        return next((path for path in tried if path.is_file()), table.parent / written)

    split = any(row.cells.get("split") for row in rows)
    listed = [
        Listed(
            locate(row["path"]),
            unicodedata.normalize("NFC", " ".join(row["label"].split())),
            _folded(row.cells.get("group", "")),
            part_named(row) if split else part,
            _folded(row.cells.get("camera", "")),
        )
        for row in rows
    ]
    if not any(each.path.is_file() for each in listed):
        raise DataError(f"{table} names no image that exists. Its paths must start from its own folder.")
    return listed


def _in_one_spelling(listed: list[Listed]) -> list[Listed]:
    """Typed labels that differ in letter case are one, unless they are single letters."""

    def key(label: str) -> str:
        return label if len(label) == 1 else label.casefold()

    usual = {key(label): label for label, _ in reversed(Counter(each.label for each in listed).most_common())}
    return [Listed(each.path, usual[key(each.label)], each.group, each.part, each.camera) for each in listed]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
