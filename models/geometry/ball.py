"""The Poincaré ball of curvature −c: the points z with c|z|² < 1.

A point is handled as its tangent vector at the origin, v = log0(z), which keeps its precision near the boundary.
Throughout, t = √c|v| and u = v/|v|.
"""

import math
from typing import cast

from array_api_compat import array_namespace

from curvelens.models.geometry.arrays import TINY, Array, norm, squared_distances, unit

RIM = 1 - 1e-3
"""The norm of a clipped point, as a share of the ball's radius. A judgement: no published value was found."""


def exp0(v: Array, curvature: float) -> Array:
    """The exponential map at the origin: z = tanh(t) v / t."""
    t = math.sqrt(curvature) * norm(v)
    return cast(Array, array_namespace(v).tanh(t) / t * v)


def log0(z: Array, curvature: float) -> Array:
    """The logarithmic map at the origin: v = artanh(√c|z|) z / (√c|z|)."""
    xp, radius = array_namespace(z), math.sqrt(curvature) * norm(z)
    inside = xp.clip(radius, max=1 - xp.finfo(z.dtype).eps)
    return cast(Array, xp.atanh(inside) / radius * z)


def clip(x: Array, length: float) -> Array:
    """Clip the norm: x · min(1, length / |x|)."""
    return cast(Array, x * array_namespace(x).clip(length / norm(x), max=1.0))


def cosh_excess(v: Array, w: Array, curvature: float) -> Array:
    """cosh(√c d) − 1 for every pair, d being the geodesic distance.

    It is 2 sinh²(t − t') + sinh(2t) sinh(2t') |u − u'|²/2, in which no large terms cancel.
    """
    xp = array_namespace(v, w)
    t, other = math.sqrt(curvature) * norm(v), math.sqrt(curvature) * norm(w).mT
    across = xp.sinh(2 * t) * xp.sinh(2 * other) * squared_distances(unit(v), unit(w)) / 2
    return cast(Array, 2 * xp.sinh(t - other) ** 2 + across)


def distances(v: Array, w: Array, curvature: float) -> Array:
    """The geodesic distance of every pair: d = (2/√c) asinh √((cosh(√c d) − 1)/2)."""
    root = (cosh_excess(v, w, curvature) / 2 + TINY**2) ** 0.5
    return cast(Array, 2 / math.sqrt(curvature) * array_namespace(v).asinh(root))


def to_lorentz(v: Array, curvature: float) -> Array:
    """Map to the hyperboloid as (2 sinh²t, sinh(2t) u). Time is stored minus 1, to keep its precision in float32."""
    xp, t = array_namespace(v), math.sqrt(curvature) * norm(v)
    return cast(Array, xp.concat([2 * xp.sinh(t) ** 2, xp.sinh(2 * t) * unit(v)], axis=-1))


def from_lorentz(point: Array, curvature: float) -> Array:
    space = point[..., 1:]
    return cast(Array, array_namespace(point).asinh(norm(space)) / (2 * math.sqrt(curvature)) * unit(space))


def lorentz_query(point: Array) -> Array:
    """Return (−1, tanh(2t) u), whose inner product with `to_lorentz(w)` rises as the geodesic to w shortens."""
    xp, time = array_namespace(point), point[..., :1]
    return cast(Array, xp.concat([-xp.ones_like(time), point[..., 1:] / (time + 1)], axis=-1))
