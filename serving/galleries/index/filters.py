"""Filters in MongoDB's notation, parsed into a tree of conditions that is evaluated in memory and never in SQL."""

import json
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from curvelens.models.errors import InputError
from curvelens.serving.galleries.fields import label_key
from curvelens.serving.galleries.index.columns import LABEL, Column, Mask

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = ("$eq", "$ne", "$in", "$nin", *_ORDERS, "$exists", "$not")
_JOINS = ("$and", "$or", "$nor")
_MOST_CONDITIONS = 200  # Each is a pass over the gallery. A judgement.


@dataclass(frozen=True, eq=False)  # Masks are cached by a tree's identity: by value, Python takes True for 1.
class Join:
    """An inner node, whose `operator` is $and, $or or $nor."""

    operator: str
    parts: Sequence[Condition]


@dataclass(frozen=True, eq=False)
class FieldTest:
    """A leaf, whose `operator` is $in, $exists or an order such as $gt."""

    field: str
    operator: str
    operand: Any = None


type Condition = Join | FieldTest

EVERYTHING, LABELLED = Join("$and", []), FieldTest(LABEL, "$exists")


def parse(query: Mapping[str, Any]) -> Condition:
    """Check a filter and return its tree. A filter that was seen recently gets the same tree again."""
    return _parse_text(json.dumps(query)) if query else EVERYTHING


def evaluate(condition: Condition, columns: Callable[[str], Column], size: int) -> Mask:
    """Return which of `size` positions pass, with one vectorised test for each leaf."""
    match condition:
        case FieldTest(field, "$exists"):
            return columns(field).present()
        case FieldTest(field, "$in", values):
            return columns(field).among(values)
        case FieldTest(field, order, bound):
            return columns(field).compared(_ORDERS[order], bound)
    masks = [evaluate(part, columns, size) for part in condition.parts] or [np.ones(size, bool)]
    joined: Mask = np.all(masks, axis=0) if condition.operator == "$and" else np.any(masks, axis=0)
    return ~joined if condition.operator == "$nor" else joined


@lru_cache(maxsize=64)
def _parse_text(text: str) -> Condition:
    if text.count('":') > _MOST_CONDITIONS:
        raise _fault(f"it has more than {_MOST_CONDITIONS} conditions; use $in for a list of values")
    return _parse_object(json.loads(text))


def _parse_object(query: object) -> Condition:
    if not isinstance(query, Mapping):
        raise _fault('each part must be an object, such as {"camera": 3}')
    return Join("$and", [(_parse_join if key.startswith("$") else _parse_field)(key, query[key]) for key in query])


def _parse_join(name: str, parts: Any) -> Condition:
    if name not in _JOINS:
        raise _fault(f"{name} is no way to join filters; those are {', '.join(_JOINS)}")
    if not isinstance(parts, list) or not parts:
        raise _fault(f"{name} takes a list of filters")
    return Join(name, list(map(_parse_object, parts)))


def _parse_field(field: str, test: Any) -> Condition:
    operators = test if _has_operators(test) else {"$eq": test}
    return Join("$and", [_parse_operator(field, *pair) for pair in operators.items()])


def _parse_operator(field: str, name: str, operand: Any) -> Condition:
    if name not in _OPERATORS:
        raise _fault(f"{name} is not an operator; those are {', '.join(_OPERATORS)}")
    if name == "$not":
        return Join("$nor", [_parse_field(field, operand)])
    if name == "$exists":
        if operand not in (True, False):
            raise _fault("$exists takes true or false")
        return FieldTest(field, name) if operand else Join("$nor", [FieldTest(field, name)])
    if name in _ORDERS:
        if field == LABEL and not isinstance(operand, str):  # As text, 10 would come before 9.
            raise _fault(f"labels are ordered as text, so {name} takes text in quotes")
        if isinstance(operand, bool) or not isinstance(operand, int | float | str):
            raise _fault(f"{name} takes a number, a time or text")
        return FieldTest(field, name, label_key(str(operand)) if field == LABEL else operand)
    if name in ("$in", "$nin") and not isinstance(operand, list):
        raise _fault(f"{name} takes a list")
    values = operand if name in ("$in", "$nin") else [operand]
    if name != "$eq" and any(map(_has_operators, values)):  # With $eq, such an object can still be looked for.
        raise _fault(f"{name} takes values and no operators; join those with $or, or negate them with $not")
    among = FieldTest(field, "$in", list(map(_as_label, values)) if field == LABEL else values)
    return Join("$nor", [among]) if name in ("$ne", "$nin") else among


def _has_operators(test: Any) -> bool:
    return isinstance(test, dict) and any(key.startswith("$") for key in test)


def _as_label(value: Any) -> str | None:
    """Empty text stands for no label, as it does when an item is added."""
    if isinstance(value, bool | list | dict):
        raise _fault("a label is text, a number or null; use $in for a list of labels")
    return None if value is None else label_key(str(value)) or None


def _fault(what: str) -> InputError:
    return InputError(f"The filter is wrong: {what}.", code="invalid_filter")
