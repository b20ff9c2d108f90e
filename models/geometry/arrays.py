"""Norms and distances over the array API, so that they work on both numpy arrays and torch tensors."""

from typing import Any, TypeVar, cast

from array_api_compat import array_namespace

Array = TypeVar("Array", bound=Any)

TINY = 1e-12
"""Added under square roots, whose gradient at zero is infinite."""


def squared_norm(x: Array) -> Array:
    return cast(Array, array_namespace(x).sum(x * x, axis=-1, keepdims=True))


def norm(x: Array) -> Array:
    """Return the L2 norm along the last axis. It is never zero, so it is safe to divide by."""
    return cast(Array, (squared_norm(x) + TINY) ** 0.5)


def unit(x: Array) -> Array:
    return cast(Array, x / norm(x))


def squared_distances(a: Array, b: Array) -> Array:
    """Return |a − b|² for every pair of rows, clamped at zero against rounding errors."""
    expanded = squared_norm(a) + squared_norm(b).mT - 2 * (a @ b.mT)
    return cast(Array, expanded * (expanded > 0))
