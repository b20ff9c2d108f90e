"""The stereographic projection of R^n onto the unit sphere in R^(n+1).

Keep |x| near 1: long vectors all land by the north pole, and short ones by the south pole.
"""

from typing import Any, TypeVar, cast

from array_api_compat import array_namespace

Array = TypeVar("Array", bound=Any)


def project(x: Array) -> Array:
    """φ(x) = (2x, |x|² − 1) / (|x|² + 1)"""
    xp = array_namespace(x)
    squared_norm = xp.sum(x * x, axis=-1, keepdims=True)
    return cast(Array, xp.concat([2 * x, squared_norm - 1], axis=-1) / (squared_norm + 1))


def unproject(point: Array) -> Array:
    """φ⁻¹(p) = p[:n] / (1 − p[n]), for every point but the north pole."""
    return cast(Array, point[..., :-1] / (1 - point[..., -1:]))


def embed(x: Array) -> Array:
    """φ(x) minus the north pole: (2x, −2) / (|x|² + 1).

    Distances D are those of φ, so cos θ = 1 − D²/2, but they keep their precision in float32 near the pole.
    """
    xp = array_namespace(x)
    squared_norm = xp.sum(x * x, axis=-1, keepdims=True)
    return cast(Array, 2 * xp.concat([x, -xp.ones_like(squared_norm)], axis=-1) / (squared_norm + 1))
