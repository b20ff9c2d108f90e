"""Writing CSV, with text escaped so that a spreadsheet never runs it as a formula (CSV injection)."""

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
        """Encode the CSV as UTF-8 with a byte order mark, without which Excel assumes another encoding."""
        return self.to_csv().encode("utf-8-sig")


def _as_text(value: Value) -> Value:
    if isinstance(value, str) and (value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r"))):
        return f"'{value}"
    return value
