"""The stereographic projection of R^n onto the unit sphere in R^(n+1).

Keep |x| near 1: long vectors all land by the north pole, and short ones by the south pole.
"""

from typing import cast

from array_api_compat import array_namespace

from curvelens.models.geometry.arrays import Array, squared_norm


def project(x: Array) -> Array:
    """The stereographic projection: φ(x) = (2x, |x|² − 1) / (|x|² + 1)."""
    xp = array_namespace(x)
    squared = squared_norm(x)
    return cast(Array, xp.concat([2 * x, squared - 1], axis=-1) / (squared + 1))


def embed(x: Array) -> Array:
    """φ(x) minus the north pole: (2x, −2) / (|x|² + 1).

    Distances D are those of φ, so cos θ = 1 − D²/2, but they keep their precision in float32 near the pole.
    """
    xp = array_namespace(x)
    squared = squared_norm(x)
    return cast(Array, 2 * xp.concat([x, -xp.ones_like(squared)], axis=-1) / (squared + 1))
