"""Filters in MongoDB's notation, evaluated on columns in memory. Nothing of a filter reaches the store."""

import json
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from curvelens.models.errors import InputError
from curvelens.serving.galleries.fields import label_key
from curvelens.serving.galleries.index.columns import LABEL, Column, Mask

Columns = Callable[[str], Column]

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = ("$eq", "$ne", "$in", "$nin", *_ORDERS, "$exists", "$not")
_JOINS = ("$and", "$or", "$nor")
_MOST_PARTS = 200


def passes(query: Mapping[str, Any], columns: Columns, size: int) -> Mask:
    if json.dumps(query).count('":') > _MOST_PARTS:
        raise _fault(f"it has more than {_MOST_PARTS} conditions; use $in for a list of values")
    return _passes(query, columns, size)


def _passes(query: object, columns: Columns, size: int) -> Mask:
    if not isinstance(query, Mapping):
        raise _fault('each part must be an object, such as {"camera": 3}')
    passed = np.ones(size, bool)
    for key, condition in query.items():
        if key in _JOINS:
            if not isinstance(condition, list) or not condition:
                raise _fault(f"{key} takes a list of filters")
            parts = [_passes(part, columns, size) for part in condition]
            passed &= np.all(parts, axis=0) if key == "$and" else np.any(parts, axis=0) ^ (key == "$nor")
        elif key.startswith("$"):
            raise _fault(f"{key} is no way to join filters; those are {', '.join(_JOINS)}")
        else:
            passed &= _meets(columns(key), condition, of_labels=key == LABEL)
    return passed


def _meets(column: Column, condition: Any, *, of_labels: bool) -> Mask:
    operators = condition if _has_operators(condition) else {"$eq": condition}
    return np.asarray(np.all([_applies(column, *pair, of_labels=of_labels) for pair in operators.items()], axis=0))


def _applies(column: Column, name: str, operand: Any, *, of_labels: bool) -> Mask:
    if name not in _OPERATORS:
        raise _fault(f"{name} is not an operator; those are {', '.join(_OPERATORS)}")
    if name == "$not":
        return ~_meets(column, operand, of_labels=of_labels)
    if name == "$exists":
        if operand not in (True, False):
            raise _fault("$exists takes true or false")
        return column.present() if operand else ~column.present()
    if name in _ORDERS:
        if of_labels and not isinstance(operand, str):  # As text, 10 would come before 9.
            raise _fault(f"labels are ordered as text, so {name} takes text in quotes")
        if isinstance(operand, bool) or not isinstance(operand, int | float | str):
            raise _fault(f"{name} takes a number, a time or text")
        return column.compared(_ORDERS[name], label_key(str(operand)) if of_labels else operand)
    if name in ("$in", "$nin") and not isinstance(operand, list):
        raise _fault(f"{name} takes a list")
    values = operand if name in ("$in", "$nin") else [operand]
    if name != "$eq" and any(map(_has_operators, values)):  # With $eq, such an object can still be looked for.
        raise _fault(f"{name} takes values and no operators; join those with $or, or negate them with $not")
    among = column.among(list(map(_as_label, values)) if of_labels else values)
    return ~among if name in ("$ne", "$nin") else among


def _has_operators(condition: Any) -> bool:
    return isinstance(condition, dict) and any(key.startswith("$") for key in condition)


def _as_label(value: Any) -> str | None:
    """Empty text stands for no label, as it does when an item is added."""
    if isinstance(value, bool | list | dict):
        raise _fault("a label is text, a number or null; use $in for a list of labels")
    return None if value is None else label_key(str(value)) or None


def _fault(what: str) -> InputError:
    return InputError(f"The filter is wrong: {what}.", code="invalid_filter")
