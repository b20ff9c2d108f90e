"""CSV that a spreadsheet opens as data, never as formulas."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Value = str | float | None

_FORMULA_STARTS = ("=", "+", "-", "@")


class Table(NamedTuple):
    header: Sequence[str]
    rows: Iterable[Sequence[Value]]

    def to_csv(self) -> str:
        text = io.StringIO()
        csv.writer(text).writerows(map(_as_text, row) for row in (self.header, *self.rows))
        return text.getvalue()

    def to_file(self) -> bytes:
        """Excel takes a file for UTF-8 only if it starts with the byte order mark."""
        return self.to_csv().encode("utf-8-sig")


def _as_text(value: Value) -> Value:
    if isinstance(value, str) and (value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r"))):
        return f"'{value}"
    return value
