"""Open-set rejection: a photo gets a label only if its cosine with some class's mean reaches that class's threshold.

Unrelated photos stay below about 0.2, while a class's own reach from 0.45, for "dog", to 0.9, for a kind of cell. So a
threshold is a share of what the class's own examples reach, clipped so that near-copies from a webcam cannot make it
too strict. The constants are judgements from those figures, and `benchmarks.few_shot` measures their effect.
"""

import numpy as np
from numpy.typing import NDArray

from curvelens.models.geometry.arrays import unit
from curvelens.serving.galleries.classes.estimators import Examples, Points, Scores

_PRIOR_COSINE = 0.58
_SHARE, _LOWEST_THRESHOLD, _HIGHEST_THRESHOLD = 0.52, 0.21, 0.42
_PRIOR_EXAMPLES = 3  # A class's typical cosine is shrunk towards that of all classes, with this many examples' weight.


class OpenSetRejector:
    def __init__(self, examples: Examples, counter_examples: Points | None = None) -> None:
        self._examples, self._counter_examples = examples, counter_examples
        directions, own = self._directions(examples.points), examples.classes
        self._means = unit(sums := examples.one_hot.T @ directions)
        cosines = np.sum(directions * unit(sums[own] - directions), axis=1)
        totals, counts = (cosines @ examples.one_hot) * (examples.sizes > 1), examples.sizes * (examples.sizes > 1)
        overall = (totals.sum() + 2 * _PRIOR_COSINE) / (counts.sum() + 2)
        self._typical = (totals + _PRIOR_EXAMPLES * overall) / (counts + _PRIOR_EXAMPLES)

    def accepts(self, points: Points, strictness: float) -> NDArray[np.bool_]:
        """Accept each point that reaches a class's threshold, and is nearer to an example than to a counter-example."""
        directions = self._directions(points)
        accepted = (directions @ self._means.T >= self._thresholds(strictness)).any(axis=1)
        if self._counter_examples is not None and len(self._counter_examples):
            own, others = (directions @ self._directions(x).T for x in (self._examples.points, self._counter_examples))
            accepted &= own.max(axis=1) > others.max(axis=1)
        return np.asarray(accepted)

    def _directions(self, points: Points) -> Points:
        return unit(self._examples.reweighted(points, 0))

    def _thresholds(self, strictness: float) -> Scores:
        """A strictness of 0 rejects nothing, and one of 1 rejects about half of a class's own photos."""
        if not strictness:
            return np.full(len(self._typical), -np.inf)
        base = (_SHARE * self._typical).clip(_LOWEST_THRESHOLD, _HIGHEST_THRESHOLD)
        return np.asarray(base * min(1, 2 * strictness) + (self._typical - base).clip(0) * max(0, 2 * strictness - 1))
