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
            passed &= _meets(columns(key), _as_labels(condition) if key == LABEL else condition)
    return passed


def _meets(column: Column, condition: Any) -> Mask:
    if not (isinstance(condition, dict) and any(key.startswith("$") for key in condition)):
        return column.among([condition])
    return np.asarray(np.all([_applies(column, *pair) for pair in condition.items()], axis=0))


def _applies(column: Column, name: str, operand: Any) -> Mask:
    if name not in _OPERATORS:
        raise _fault(f"{name} is not an operator; those are {', '.join(_OPERATORS)}")
    if name in _ORDERS:
        if isinstance(operand, bool) or not isinstance(operand, int | float | str):
            raise _fault(f"{name} takes a number, a time or text")
        return column.compared(_ORDERS[name], operand)
    if name == "$not":
        return ~_meets(column, operand)
    if name == "$exists":
        return column.present() if operand else ~column.present()
    if name in ("$in", "$nin") and not isinstance(operand, list):
        raise _fault(f"{name} takes a list")
    among = column.among(operand if name in ("$in", "$nin") else [operand])
    return ~among if name in ("$ne", "$nin") else among


def _as_labels(condition: Any) -> Any:
    if isinstance(condition, dict):
        return {name: _as_labels(operand) for name, operand in condition.items()}
    if isinstance(condition, list):
        return list(map(_as_labels, condition))
    return condition if condition is None or isinstance(condition, bool) else label_key(str(condition))


def _fault(what: str) -> InputError:
    return InputError(f"The filter is wrong: {what}.", code="invalid_filter")
