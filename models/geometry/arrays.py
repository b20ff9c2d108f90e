"""What all the geometry shares. It is written once, over the array API, for numpy and for torch."""

from typing import Any, TypeVar, cast

from array_api_compat import array_namespace

Array = TypeVar("Array", bound=Any)

TINY = 1e-12
"""Added under a root, whose slope at zero is infinite."""


def squared_norm(x: Array) -> Array:
    return cast(Array, array_namespace(x).sum(x * x, axis=-1, keepdims=True))


def norm(x: Array) -> Array:
    """Never quite zero, so that it can divide."""
    return cast(Array, (squared_norm(x) + TINY) ** 0.5)


def unit(x: Array) -> Array:
    return cast(Array, x / norm(x))


def squared_distances(a: Array, b: Array) -> Array:
    """|a − b|² for every row of `a` and every row of `b`. Rounding would take some of them below zero."""
    expanded = squared_norm(a) + squared_norm(b).mT - 2 * (a @ b.mT)
    return cast(Array, expanded * (expanded > 0))
