"""A sample of a gallery, laid out on the Poincaré disc. Two dimensions keep only part of what the model sees."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from curvelens.models.geometry import ball
from curvelens.models.geometry.arrays import TINY, norm, unit
from curvelens.serving.galleries.index.snapshot import Snapshot
from curvelens.serving.galleries.results import Disc, Hit, Spot
from curvelens.serving.galleries.storage.rows import Keys, Vectors, parse_id

_SAMPLE = 500  # A judgement of how many spots a picture can show.
_OUTERMOST = 1.5  # The tangent length of the farthest spot, which then lies at tanh(1.5) = 0.9 of the disc's radius.


def overview(snapshot: Snapshot) -> Disc:
    """Project the tangent vectors onto two principal components, and those onto the disc by the exponential map."""
    if not len(keys := _sample(snapshot)):
        return Disc(spots=[])
    flat = _two_components(snapshot.kernel.restore(snapshot.vectors(keys)))
    return Disc(spots=_spots(snapshot, keys, ball.exp0(flat * _OUTERMOST / norm(flat).max(), 1.0)))


def around(snapshot: Snapshot, query: Vectors, hits: Sequence[Hit], threshold: float | None) -> Disc:
    """Put the query at the centre. An item's radius depends on its score alone, and its angle comes from PCA."""
    hit_keys = [parse_id(snapshot.gallery, each.id) for hit in hits[:_SAMPLE] for each in (hit, *hit.others)]
    if not len(keys := np.union1d(_sample(snapshot), np.array(hit_keys, np.int64))):
        return Disc(spots=[])
    kernel, vectors = snapshot.kernel, snapshot.vectors(keys)
    scores = kernel.scores(query, vectors).mean(axis=0)
    best = max(scores.max(), kernel.scores(query, query).mean())

    def radius(score: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(np.tanh(_OUTERMOST * (best - score).clip(0) / (best - scores.min() + TINY)))

    directions = unit(_two_components(kernel.restore(vectors)))
    return Disc(
        spots=_spots(snapshot, keys, radius(scores)[:, None] * directions),
        match_radius=None if threshold is None else float(radius(np.array([threshold]))[0]),
    )


def _sample(snapshot: Snapshot) -> Keys:
    return np.sort(np.random.default_rng(0).choice(snapshot.keys(), min(_SAMPLE, snapshot.gallery.size), replace=False))


def _two_components(points: Vectors) -> NDArray[np.float64]:
    points = points - points.mean(axis=0)
    spreads, axes = np.linalg.eigh(np.pad(points @ points.T, (0, 1)).astype(np.float64))
    return np.asarray(axes[:-1, :-3:-1] * np.sqrt(spreads[:-3:-1].clip(0)))


def _spots(snapshot: Snapshot, keys: Keys, places: NDArray[np.float64]) -> list[Spot]:
    placed = zip(snapshot.items(keys), places.tolist(), strict=True)
    return [Spot(id=item.id, label=item.label, x=x, y=y) for item, (x, y) in placed]
