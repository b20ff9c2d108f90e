"""Parsing a column of dates and times in any unambiguous format."""

import re
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import cast

from dateutil import parser

from curvelens.models.errors import DataError

_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d\d)(?![\d:])")
_NUMBER = re.compile(r"\d{5}(?:[.,]\d+)?|\d{9,10}(?:[.,]\d+)?|\d{13}")
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)  # A date that parses differently under these two is incomplete.


def read_times(cells: Sequence[tuple[str, str]]) -> list[datetime]:
    """Parse pairs of a cell's location and its text. One order of day and month is inferred for the whole column."""
    day_first = _day_comes_first(cells)
    known: dict[str, datetime] = {}
    for where, text in cells:
        if text not in known:
            try:
                known[text] = _time(text, day_first=day_first)
            except (ValueError, OverflowError, Warning) as error:
                raise DataError(f"{where}: {text!r} is no date and time. Write it as 2027-01-31 14:05:00.") from error
    return [known[text] for _, text in cells]


def _day_comes_first(cells: Sequence[tuple[str, str]]) -> bool:
    dates = [(where, found) for where, text in cells if (found := _YEAR_LAST.search(text))]
    days_first = [where for where, date in dates if int(date[1]) > 12]
    months_first = [where for where, date in dates if int(date[3]) > 12]
    if days_first and months_first:
        raise DataError(f"{days_first[0]} puts the day before the month, and {months_first[0]} puts it after.")
    for where, date in () if days_first or months_first else dates:
        if date[2] != "." and int(date[1]) != int(date[3]):  # Dates with points are always day first.
            raise DataError(f"{where}: {date[0]} may have the day or the month first. Write dates as 2027-01-31.")
    return not months_first


def _time(text: str, *, day_first: bool) -> datetime:
    if _NUMBER.fullmatch(text):
        number = float(text.replace(",", "."))
        if number < 100_000:
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
        return datetime.fromtimestamp(number / 1000 if number > 1e11 else number, UTC)
    text = re.sub(r"^(\d{4}):(\d\d):(\d\d) ", r"\1-\2-\3 ", text)  # This is EXIF's format.
    year_first = bool(re.match(r"\d{4}", text))
    with warnings.catch_warnings(action="error"):  # A zone that is not understood must not be dropped.
        one, other = (parser.parse(text, default=each, dayfirst=day_first and not year_first) for each in _DEFAULTS)
    if one != other:
        raise ValueError("the year, the month or the day is missing")
    return cast(datetime, one)
