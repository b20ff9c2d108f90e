"""95% intervals that resample whole groups, since the cells of one patient or field err together."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from curvelens.models.bundle.manifest import Metric
from curvelens.serving.malaria.rule import lower_bound, upper_bound

_DRAWS = 1000


def resampled(name: str, totals: NDArray[np.float64], statistic: Callable[[NDArray[np.float64]], float]) -> Metric:
    """`totals` has a row of sums for each group, and `statistic` takes the sum of some of those rows."""
    rng, groups = np.random.default_rng(0), len(totals)
    with np.errstate(invalid="ignore"):
        draws = [statistic(totals[rng.integers(groups, size=groups)].sum(axis=0)) for _ in range(_DRAWS)]
    low, high = np.nanpercentile(draws, (2.5, 97.5))
    return Metric(name=name, value=statistic(totals.sum(axis=0)), low=low, high=high)


def share(name: str, hits: ArrayLike, trials: ArrayLike) -> list[Metric]:
    """Hits over trials, each counted by group. With no trial there is no figure.

    The interval is never narrower than the exact one for independent trials, which resampling is with few groups.
    """
    totals = np.column_stack([np.asarray(hits), np.asarray(trials)]).astype(float)
    count, total = totals.sum(axis=0).astype(int).tolist()
    if not total:
        return []
    figure = resampled(name, totals, lambda sums: float(sums[0] / sums[1]))
    low, high = min(figure.low or 0, lower_bound(count, total)), max(figure.high or 0, upper_bound(count, total))
    return [Metric(name=name, value=figure.value, low=low, high=high)]
