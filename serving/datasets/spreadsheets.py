"""Parsing text and CSV files with an unknown encoding, separator, header position and number format."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer

from curvelens.models.errors import DataError

Columns = Mapping[str, tuple[str, ...]]
"""Each column's key, and the other headings that it may have."""

_SEPARATORS = ",;\t|"
# A mark is certainly a thousands separator if it occurs twice, or if a different mark follows it.
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:([,.'])\d{3}(?:\1\d{3})*(?!\1)[,.]\d+|([,.'])\d{3}(?:\2\d{3})+)")
_HEADER_WITHIN = 20  # The header is looked for in this many lines, a judgement.
_CODE_FENCE = "```"  # It comes along when a table is copied from a chat or a README.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@dataclass(frozen=True)
class Row:
    """One row. `cells` and `headings` have the requested columns by key; `by_heading` has every cell of the row."""

    where: str  # The file and line, for error messages.
    cells: Mapping[str, str]
    separator: str
    headings: Mapping[str, str]
    by_heading: Mapping[str, str]

    def __getitem__(self, column: str) -> str:
        if not self.cells.get(column):
            raise DataError(f"{self.where}: {column} is empty.")
        return self.cells[column]

    def number(self, column: str) -> float:
        text = "".join(unicodedata.normalize("NFKC", self[column]).replace("−", "-").split())
        ambiguous = ",." if self.separator == ";" else ","  # Locales that use ";" may write 1.234 for 1234.
        if re.fullmatch(rf"-?[1-9]\d{{0,2}}[{ambiguous}]\d{{3}}", text):
            raise DataError(f"{self.where}: {text} may have thousands or decimals. Write it as 1234 or as 1.23.")
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1] or grouped[2], "")
        with suppress(ValueError):
            if "_" not in text and math.isfinite(number := float(text.removesuffix("%").replace(",", "."))):
                return number / 100 if text.endswith("%") else number
        raise DataError(f"{self.where}: {column} is {self[column]!r}, which is not a number.")


def read_text(path: Path) -> str:
    return _as_text(str(path), _content(path))


def read_table(path: Path, columns: Columns) -> list[Row]:
    return parse_table(str(path), _content(path), columns, {})


def parse_table(name: str, content: bytes, required: Columns, optional: Columns) -> list[Row]:
    """Return the rows under the header, which is the line that names all required columns and the most others."""
    text, headers = _as_text(name, content), []
    try:
        for separator in _SEPARATORS:
            for line, header in islice(_lines(text, separator), _HEADER_WITHIN):
                if set(required) <= set(places := _find_columns(header, {**optional, **required})):
                    headers.append((len(places), -line, separator, header, places))
        if not headers:
            raise DataError(f"{name} needs a header row with the columns {', '.join(required)}.")
        _, above, separator, header, places = max(headers, key=lambda found: found[:2])
        headings = {column: header[at] for column, at in places.items()}
        titled = {title: at for at, title in enumerate(header) if title}
        return [
            Row(f"{name}, line {line}", _cells(row, places), separator, headings, _cells(row, titled))
            for line, row in _lines(text, separator)
            if line > -above and any(row) and row != [_CODE_FENCE]
        ]
    except csv.Error as error:
        raise DataError(f"{name} is not a table: {error}. Is a quotation mark left open?") from error


def _content(path: Path) -> bytes:
    if not path.is_file():
        raise DataError(f"There is no file {path}.")
    return path.read_bytes()


def _as_text(name: str, content: bytes) -> str:
    text = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS).best()
    if text is None or "\0" in str(text):
        raise DataError(f"{name} is not a text file. Save it as plain text or CSV.")
    return str(text)


def _lines(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, [cell.strip() for cell in line]) for line in reader)


def _cells(row: list[str], places: Mapping[str, int]) -> dict[str, str]:
    return {column: row[at] if at < len(row) else "" for column, at in places.items()}


def _find_columns(header: list[str], columns: Columns) -> dict[str, int]:
    """Map each column's key to its position. The key wins over its aliases, and a later alias over an earlier."""
    places = {_normalised(title): place for place, title in enumerate(header)}
    return {
        key: places[_normalised(title)]
        for key, aliases in columns.items()
        for title in (*aliases, key)
        if _normalised(title) in places
    }


def _normalised(title: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFC", title).casefold())
