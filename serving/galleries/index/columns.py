"""One field of every item, in arrays that a filter can test at once."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Positions = NDArray[np.intp]

LABEL = "label"
ABSENT = object()

_MISSING, _NUMBER, _TIME, _OTHER = range(4)
_EXACT_IN_FLOAT = 2**53


class Column:
    """Numbers and times stand as themselves. Anything else stands as its place in a list of distinct values."""

    def __init__(self, *, reads_times: bool) -> None:
        self._reads_times = reads_times
        self._kinds = np.zeros(0, np.int8)
        self._values = np.zeros(0)
        self._places: dict[tuple[bool, str], int] = {}
        self._others: list[Any] = []

    def put(self, positions: Positions, values: Iterable[Any]) -> None:
        if len(positions):
            kinds, numbers = zip(*map(self._encoded, values), strict=True)
            self._kinds[positions], self._values[positions] = kinds, numbers

    def grow(self, size: int) -> None:
        if extra := size - len(self._kinds):
            self._kinds, self._values = np.pad(self._kinds, (0, extra)), np.pad(self._values, (0, extra))

    def groups(self, positions: Positions) -> NDArray[np.int64]:
        """For a column of text: equal for equal values, and −1 where there is none."""
        return np.where(self._kinds[positions] == _OTHER, self._values[positions], -1).astype(np.int64)

    def in_groups(self, groups: Sequence[int] | NDArray[np.int64]) -> Mask:
        return np.asarray((self._kinds == _OTHER) & np.isin(self._values, groups))

    def distinct(self, among: Mask, most: int) -> list[Any]:
        """Numbers, then other values. Times are left out."""
        numbers, places = (np.unique(self._values[among & (self._kinds == kind)])[:most] for kind in (_NUMBER, _OTHER))
        whole = [int(number) if number.is_integer() else number for number in numbers.tolist()]
        return [*whole, *sorted((self._others[int(place)] for place in places), key=str)][:most]

    def present(self) -> Mask:
        return np.asarray(self._kinds != _MISSING)

    def among(self, wanted: Sequence[Any]) -> Mask:
        """As in MongoDB, null also stands for a missing field, and a list is there if one of its elements is."""
        found = ~self.present() if any(value is None for value in wanted) else np.zeros(len(self._kinds), bool)
        scalars = list(map(self._scalar, wanted))
        for kind in (_NUMBER, _TIME):
            if numbers := [number for own, number in scalars if own == kind]:
                found |= (self._kinds == kind) & np.isin(self._values, numbers)
        identities = set(map(_identity, wanted))
        return found | self._others_where(lambda value: _identity(value) in identities)

    def compared(self, order: Callable[[Any, Any], Any], bound: float | str) -> Mask:
        """Only like is compared with like."""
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
        return self.in_groups(places) if places else np.zeros(len(self._kinds), bool)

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
    """`a.b` is the key of that name, or else `b` inside `a`."""
    if path in metadata:
        return metadata[path]
    outer, _, inner = path.partition(".")
    return field_of(metadata[outer], inner) if inner and isinstance(metadata.get(outer), dict) else ABSENT


def _identity(value: Any) -> tuple[bool, str]:
    return (True, value) if isinstance(value, str) else (False, json.dumps(value, sort_keys=True))
