"""One field of every item, in arrays that a filter tests with vectorised operations."""

import copy
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Positions = NDArray[np.intp]
LabelIds = NDArray[np.int64]

LABEL = "label"
ABSENT = object()

_MISSING, _NUMBER, _TIME, _OTHER = range(4)
_EXACT_IN_FLOAT = 2**53
_BYTES_PER_DISTINCT_VALUE = 250  # An estimate, for short text.


class Column:
    """Stores numbers and times as floats. Anything else is dictionary-encoded: its code is its place in a list."""

    def __init__(self, size: int, *, reads_times: bool) -> None:
        self._reads_times = reads_times
        self._kinds, self._values = np.zeros(size, np.int8), np.zeros(size)
        self._places: dict[tuple[bool, str], int] = {}
        self._others: list[Any] = []

    @property
    def nbytes(self) -> int:
        return self._kinds.nbytes + self._values.nbytes + _BYTES_PER_DISTINCT_VALUE * len(self._others)

    def put(self, positions: Positions, values: Iterable[Any]) -> None:
        if len(positions):
            self._kinds[positions], self._values[positions] = zip(*map(self._encoded, values), strict=True)

    def extended(self, size: int) -> Column:
        """Return a copy that has `size` positions. It shares the list of distinct values, which only grows."""
        column, extra = copy.copy(self), (0, size - len(self._kinds))
        column._kinds, column._values = np.pad(self._kinds, extra), np.pad(self._values, extra)
        return column

    def codes(self, positions: Positions) -> LabelIds:
        """Return the code of each position's text, or −1 where it has none."""
        return np.where(self._kinds[positions] == _OTHER, self._values[positions], -1).astype(np.int64)

    def has_code(self, codes: Sequence[int]) -> Mask:
        return np.asarray((self._kinds == _OTHER) & np.isin(self._values, codes))

    def distinct(self, among: Mask, most: int) -> list[Any]:
        """List the distinct numbers, then the other distinct values. Times are left out."""
        numbers, places = (np.unique(self._values[among & (self._kinds == kind)])[:most] for kind in (_NUMBER, _OTHER))
        whole = [int(number) if number.is_integer() else number for number in numbers.tolist()]
        return [*whole, *sorted((self._others[int(place)] for place in places), key=str)][:most]

    def present(self) -> Mask:
        return np.asarray(self._kinds != _MISSING)

    def among(self, wanted: Sequence[Any]) -> Mask:
        """Test for any of these values. As in MongoDB, null matches a missing field, and a list by any element."""
        found = ~self.present() if any(value is None for value in wanted) else np.zeros(len(self._kinds), bool)
        scalars = list(map(self._scalar, wanted))
        for kind in (_NUMBER, _TIME):
            if numbers := [number for own, number in scalars if own == kind]:
                found |= (self._kinds == kind) & np.isin(self._values, numbers)
        identities = set(map(_identity, wanted))
        return found | self._others_where(lambda value: _identity(value) in identities)

    def compared(self, order: Callable[[Any, Any], Any], bound: float | str) -> Mask:
        """Compare numbers with a number, times with a time, and text with text. Any other value fails."""
        kind, number = self._scalar(bound)
        if kind == _OTHER and not isinstance(bound, str):
            kind, number = _NUMBER, float(np.clip(bound, -1e300, 1e300))
        alike = (str,) if isinstance(bound, str) else (int, float)
        found = self._others_where(lambda value: type(value) in alike and order(value, bound))
        return found if kind == _OTHER else found | (self._kinds == kind) & order(self._values, number)

    def _others_where(self, test: Callable[[Any], bool]) -> Mask:
        places = [
            place
            for place, value in enumerate(self._others)
            if test(value) or (isinstance(value, list) and any(map(test, value)))
        ]
        return self.has_code(places) if places else np.zeros(len(self._kinds), bool)

    def _encoded(self, value: Any) -> tuple[int, float]:
        if value is ABSENT:
            return _MISSING, 0
        if (scalar := self._scalar(value))[0] != _OTHER:
            return scalar
        place = self._places.setdefault(_identity(value), len(self._others))
        if place == len(self._others):
            self._others.append(value)
        return _OTHER, place

    def _scalar(self, value: Any) -> tuple[int, float]:
        if type(value) is float or (type(value) is int and abs(value) <= _EXACT_IN_FLOAT):
            return _NUMBER, value
        if self._reads_times and isinstance(value, str) and value[4:5] == value[7:8] == "-":
            try:
                time = datetime.fromisoformat(value)
            except ValueError:
                return _OTHER, 0
            return _TIME, (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
        return _OTHER, 0


def field_of(metadata: Mapping[str, Any], path: str) -> Any:
    """Look up a field. The path `a.b` means the key of that name if there is one, and otherwise `b` inside `a`."""
    if path in metadata:
        return metadata[path]
    outer, _, inner = path.partition(".")
    return field_of(metadata[outer], inner) if inner and isinstance(metadata.get(outer), dict) else ABSENT


def _identity(value: Any) -> tuple[bool, str]:
    return (True, value) if isinstance(value, str) else (False, json.dumps(value, sort_keys=True))
