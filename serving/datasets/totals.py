"""Recognising the rows of totals and means that people add at the foot of a table."""

import re
from collections.abc import Sequence

from curvelens.serving.datasets.spreadsheets import Row

_WORD = re.compile(
    r"(?:grand |sub-?)?(?:totals?|totale|totaal|sum|summe|suma|somme|gesamt|count|(?P<mean>mean|average|avg|"
    r"mittelwert|durchschnitt|moyenne))(?:[\s:.,=()]+\d*)*+",
    re.IGNORECASE,
)
_NO_NAME = re.compile(r"[\d\s.,-]*")


def is_total(text: str) -> bool:
    return bool(_WORD.fullmatch(text))


def is_mean(text: str) -> bool:
    return bool((found := _WORD.fullmatch(text)) and found["mean"])


def without_totals(rows: Sequence[Row], key: str) -> list[Row]:
    """Drop the totals from the foot of a table whose `key` column names files or groups.

    A row that names a file is no total, even if its label is Total.
    """

    def is_summary(row: Row) -> bool:
        name = row.cells[key]
        return is_total(name) or bool(_NO_NAME.fullmatch(name) and any(map(is_total, row.by_heading.values())))

    kept = list(rows)
    while kept and is_summary(kept[-1]):
        kept.pop()
    return kept
