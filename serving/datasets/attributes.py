"""Tables with a row for each class, and a column for each of its attributes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from curvelens.models.errors import DataError
from curvelens.serving.datasets.lookup import composed
from curvelens.serving.datasets.spreadsheets import Row, parse_table
from curvelens.serving.datasets.totals import is_mean, is_total

_CLASS = "class"
_BOOLEANS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


def read_attributes(name: str, content: bytes, attributes: Sequence[str]) -> list[tuple[str, dict[str, float]]]:
    """Return each class's name and attributes. The columns may come in any order, and totals are dropped."""
    rows = parse_table(name, content, {_CLASS: ("name", "label", "class name")}, dict.fromkeys(attributes, ()))
    if not rows:
        raise DataError(f"{name} has no rows under its header.")
    if missing := [attribute for attribute in attributes if attribute not in rows[0].cells]:
        more = f", and {len(missing) - 1:,} more" * (len(missing) > 1)
        raise DataError(f"{name} has no column for the attribute {missing[0]}{more}.")
    classes: list[tuple[str, dict[str, float]]] = []
    last_class = max(
        (at for at, row in enumerate(rows) if row.cells[_CLASS] and not is_total(row.cells[_CLASS])), default=0
    )
    for at, row in enumerate(rows):
        if at <= last_class or not _is_summary_row(row, [values for _, values in classes]):
            classes.append((composed(row[_CLASS]), {each: _value(row, each) for each in attributes}))
    return classes


def _value(row: Row, attribute: str) -> float:
    answer = _BOOLEANS.get(row[attribute].casefold())
    return row.number(attribute) if answer is None else answer


def _is_summary_row(row: Row, above: Sequence[dict[str, float]]) -> bool:
    """Say whether a row is the sum or mean of those above. Its name cannot decide: a class may be called Total."""
    name, filled = row.cells[_CLASS], [attribute for attribute in above[0] if row.cells[attribute]]
    if any(row[attribute].casefold() in _BOOLEANS for attribute in filled):
        return False
    table = np.array([[values[attribute] for attribute in filled] for values in above])
    own = np.array([row.number(attribute) for attribute in filled])
    slack = _rounding_error(own) + 1e-9
    if (abs(own - table.sum(axis=0)) <= slack + len(table) * _rounding_error(table)).all():
        return True
    if (is_mean(name) or not name) and (abs(own - table.mean(axis=0)) <= slack + _rounding_error(table)).all():
        return True
    too_large = own.max() > table.max() or (own >= table.max(axis=0)).all()
    if name and (is_mean(name) or too_large or len(filled) < len(above[0])):
        raise DataError(
            f"{row.where}: {name} may be a class or a summary, and does not follow from the rows above it. "
            "Delete the row, or move it up if it is a class."
        )
    return False


def _rounding_error(numbers: NDArray[np.float64]) -> float:
    """Return half a unit of the last decimal, since spreadsheets save rounded numbers. Integers count as exact."""
    decimals = next((count for count in range(9) if (numbers.round(count) == numbers).all()), 9)
    return 0.5 / 10.0**decimals if decimals else 0.0
