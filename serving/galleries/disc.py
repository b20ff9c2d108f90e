"""A sample of a gallery, laid out on the Poincaré disc. Two dimensions keep only part of what the model sees."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from curvelens.models.geometry import ball
from curvelens.models.geometry.arrays import TINY, norm, unit
from curvelens.serving.galleries.index.columns import Positions
from curvelens.serving.galleries.registry import View
from curvelens.serving.galleries.results import Disc, Hit, Spot
from curvelens.serving.galleries.storage.rows import Vectors, parse_id, read_fields

_SAMPLE = 500
_OUTERMOST = 1.5
"""The tangent length of the farthest spot, which then lies at 0.9 of the disc's radius."""


def overview(view: View) -> Disc:
    """The two main directions of the tangent vectors, taken onto the disc by the exponential map."""
    if not len(positions := _sample(view)):
        return Disc(spots=[])
    points = view.cache.kernel.restore(view.cache.vectors(view.session, positions))
    flat = _main_directions(points - points.mean(axis=0))
    return Disc(spots=_spots(view, positions, ball.exp0(flat * _OUTERMOST / norm(flat).max(), 1.0)))


def around(view: View, query: Vectors, hits: Sequence[Hit], threshold: float | None) -> Disc:
    """The query is the centre. An item's radius follows from its score alone, and its angle from its direction."""
    keys = [parse_id(view.gallery, each.id) for hit in hits[:_SAMPLE] for each in (hit, *hit.others)]
    if not len(positions := np.union1d(_sample(view), view.cache.positions(keys))):
        return Disc(spots=[])
    kernel, vectors = view.cache.kernel, view.cache.vectors(view.session, positions)
    scores = kernel.scores(query, vectors).mean(axis=0)
    best = max(scores.max(), kernel.scores(query, query).mean())

    def radius(score: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(np.tanh(_OUTERMOST * (best - score).clip(0) / (best - scores.min() + TINY)))

    points = kernel.restore(vectors)
    directions = unit(_main_directions(points - points.mean(axis=0)))
    return Disc(
        spots=_spots(view, positions, radius(scores)[:, None] * directions),
        match_radius=None if threshold is None else float(radius(np.array([threshold]))[0]),
    )


def _sample(view: View) -> Positions:
    alive = np.flatnonzero(view.cache.alive)
    return np.sort(np.random.default_rng(0).choice(alive, min(_SAMPLE, len(alive)), replace=False))


def _main_directions(points: Vectors) -> NDArray[np.float64]:
    spreads, axes = np.linalg.eigh(np.pad(points @ points.T, (0, 1)).astype(np.float64))
    return np.asarray(axes[:-1, :-3:-1] * np.sqrt(spreads[:-3:-1].clip(0)))


def _spots(view: View, positions: Positions, places: NDArray[np.float64]) -> list[Spot]:
    fields = read_fields(view.session, view.gallery, keys := view.cache.keys[positions].tolist())
    return [
        Spot(id=fields[key]["id"], label=fields[key]["label"], x=x, y=y)
        for key, (x, y) in zip(keys, places.tolist(), strict=True)
    ]
