"""95% confidence intervals by the cluster bootstrap, since the errors within one patient or field are correlated."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from curvelens.models.bundle.manifest import Metric
from curvelens.serving.malaria.rule import lower_bound, upper_bound

BOOTSTRAP_DRAWS = 1000  # The customary number for a 95% percentile interval.


def _ratio(sums: NDArray[np.float64]) -> float:
    return float(sums[0] / sums[1])


def bootstrap(
    name: str, totals: NDArray[np.float64], statistic: Callable[[NDArray[np.float64]], float] = _ratio
) -> Metric:
    """Resample groups. `totals` has a row of sums for each group, and `statistic` takes the total of such rows."""
    rng, groups = np.random.default_rng(0), len(totals)
    with np.errstate(invalid="ignore"):
        draws = [statistic(totals[rng.integers(groups, size=groups)].sum(axis=0)) for _ in range(BOOTSTRAP_DRAWS)]
    low, high = np.nanpercentile(draws, (2.5, 97.5))
    return Metric(name=name, value=statistic(totals.sum(axis=0)), low=low, high=high)


def share(name: str, hits: ArrayLike, trials: ArrayLike) -> list[Metric]:
    """Return the proportion hits / trials, both counted by group, or nothing if there are no trials.

    The bootstrap interval is too narrow with few groups, so it is widened to at least the exact binomial one.
    """
    totals = np.column_stack([np.asarray(hits), np.asarray(trials)]).astype(float)
    count, total = totals.sum(axis=0).astype(int).tolist()
    if not total:
        return []
    metric = bootstrap(name, totals)
    low, high = min(metric.low or 0, lower_bound(count, total)), max(metric.high or 0, upper_bound(count, total))
    return [Metric(name=name, value=metric.value, low=low, high=high)]
