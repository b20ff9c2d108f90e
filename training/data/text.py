"""Text files and tables as editors and spreadsheets really save them."""

import csv
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from curvelens.models.errors import DataError

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@dataclass(frozen=True)
class Row:
    where: str
    cells: Mapping[str, str]
    separator: str

    def __getitem__(self, column: str) -> str:
        if not self.cells.get(column):
            raise DataError(f"{self.where}: {column} is empty.")
        return self.cells[column]

    def number(self, column: str) -> float:
        text = "".join(self[column].split())
        doubtful = ",." if self.separator == ";" else ","  # Where semicolons divide columns, points divide thousands.
        if re.fullmatch(rf"[1-9]\d{{0,2}}[{doubtful}]\d{{3}}", text):
            raise DataError(f"{self.where}: {text} may have thousands or decimals. Write it as 1234 or as 1.23.")
        try:
            return float(text.replace(",", "."))
        except ValueError as error:
            raise DataError(f"{self.where}: {column} is {self[column]!r}, which is not a number.") from error


def read_text(path: Path) -> str:
    if not path.is_file():
        raise DataError(f"There is no file {path}.")
    text = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS).best()
    if text is None:
        raise DataError(f"{path} is not a text file. Save it as plain text or CSV.")
    return str(text)


def read_table(path: Path, columns: Mapping[str, tuple[str, ...]]) -> list[Row]:
    """The rows under the first line that names every column, by its key in `columns` or by one of its aliases."""
    text = read_text(path)
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        lines = ([cell.strip() for cell in line] for line in reader)
        for _, header in zip(range(_HEADER_WITHIN), lines, strict=False):
            if places := _find_columns(header, columns):
                return [
                    Row(
                        f"{path}, line {reader.line_num}",
                        {key: line[at] for key, at in places if at < len(line)},
                        separator,
                    )
                    for line in lines
                    if any(line)
                ]
    raise DataError(f"{path} needs a header row with the columns {', '.join(columns)}.")


def _find_columns(header: list[str], columns: Mapping[str, tuple[str, ...]]) -> list[tuple[str, int]]:
    names = {name.casefold(): place for place, name in enumerate(header)}
    places = [(key, names[name]) for key, aliases in columns.items() for name in (*aliases, key) if name in names]
    return places if {key for key, _ in places} == set(columns) else []
