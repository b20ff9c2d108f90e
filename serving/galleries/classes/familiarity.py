"""Whether a photo lies near enough to a class to be given a label at all.

Closeness is the cosine with a class's mean, on what the photo shows and not on its detail. Unrelated photos stay
below about 0.2, while a class's own reach from 0.45, for "dog", to 0.9, for a kind of cell. So the bar is a share of
what the class's own examples reach, within bounds: near-copies from a webcam must not make a class turn others away.
"""

import numpy as np

from curvelens.models.geometry.arrays import unit
from curvelens.serving.galleries.classes.machines import Examples, Points, Scores

_EXPECTED_CLOSENESS = 0.58
_SHARE, _LOWEST_BAR, _HIGHEST_BAR = 0.52, 0.21, 0.42
_EXAMPLES_LENT = 3
"""How many examples' worth of evidence a class borrows from the gallery as a whole."""


class Familiarity:
    def __init__(self, examples: Examples) -> None:
        self._examples = examples
        directions, own = self.directions(examples.points), examples.classes
        self._means = unit(sums := examples.members.T @ directions)
        closeness = np.sum(directions * unit(sums[own] - directions), axis=1)
        totals, counts = (closeness @ examples.members) * (examples.sizes > 1), examples.sizes * (examples.sizes > 1)
        overall = (totals.sum() + 2 * _EXPECTED_CLOSENESS) / (counts.sum() + 2)
        self._usual = (totals + _EXAMPLES_LENT * overall) / (counts + _EXAMPLES_LENT)

    def directions(self, points: Points) -> Points:
        return unit(self._examples.seen_with(points, 0))

    def closeness(self, points: Points) -> Scores:
        return np.asarray(self.directions(points) @ self._means.T)

    def bars(self, strictness: float) -> Scores:
        """At 0 nothing is refused, and at 1 about half of a class's own photos are."""
        if not strictness:
            return np.full(len(self._usual), -np.inf)
        bar = (_SHARE * self._usual).clip(_LOWEST_BAR, _HIGHEST_BAR)
        return np.asarray(bar * min(1, 2 * strictness) + (self._usual - bar).clip(0) * max(0, 2 * strictness - 1))
