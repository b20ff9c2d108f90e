"""The score above which a hit is a match, for a stated chance that a search for a stranger finds one.

Tails are modelled on the kernel's `log_distance`, such as the logarithm of a distance, which is close to normal.
"""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.manifest import ImpostorDistribution
from curvelens.models.geometry.kernels import Kernel

Scores = NDArray[np.floating]

_TAIL = 1e-3
_ONE_SIGMA = 0.1587
_LEAST_SPREAD = 1e-3
_OUTLIER, _STANDARD_ERRORS = 3, 2.5
_EVENTS_FOR_A_QUANTILE = 10


def fit_strangers(kernel: Kernel, scores: Scores) -> ImpostorDistribution:
    """From pairs of different people. The spread is that of the near tail, where false matches come from."""
    tail = min(max(_TAIL, _EVENTS_FOR_A_QUANTILE / len(scores)), _ONE_SIGMA)
    near, centre = np.quantile(kernel.log_distance(scores), (tail, 0.5))
    return ImpostorDistribution(centre=centre, spread=max((near - centre) / _sigmas(tail), _LEAST_SPREAD))


def from_pairs(kernel: Kernel, strangers: ImpostorDistribution, size: int, rate: float) -> float:
    """Each of `size` items has its own chance to look like the stranger."""
    pair_rate = -math.expm1(math.log1p(-rate) / max(size, 1))
    return kernel.score_at(strangers.centre + strangers.spread * _sigmas(pair_rate))


def from_searches(kernel: Kernel, best_strangers: Scores, people: int, rate: float, seen_share: float) -> float:
    """From the best wrong hit of real searches, which allows for the size of the `seen_share` that they searched.

    Crops of one person err together, so the evidence counts as `people` searches. The fewer they are, the stricter
    the threshold, so that the rate is seldom exceeded by bad luck.
    """
    log_distance, rate = kernel.log_distance(best_strangers), -math.expm1(math.log1p(-rate) * seen_share)
    # Reined in, so that a crop which is filed under two names does not decide.
    near, centre, far = np.quantile(log_distance, (_ONE_SIGMA, 0.5, 1 - _ONE_SIGMA))
    reach = _OUTLIER * max(centre - near, (far - near) / 2)
    usual = log_distance.clip(centre - reach, centre + reach)
    sigmas = -_sigmas(rate)
    doubt = _STANDARD_ERRORS * math.sqrt((2 + sigmas**2) / people)
    bound = usual.mean() - max(usual.std(), _LEAST_SPREAD) * (sigmas + doubt)
    if people * rate >= _EVENTS_FOR_A_QUANTILE:  # The tail can be seen, and may be heavier than normal.
        bound = min(bound, np.quantile(log_distance, rate))
    return kernel.score_at(float(bound))


def _sigmas(chance: float) -> float:
    """Where a normal law has that much below it."""
    return NormalDist().inv_cdf(max(chance, 1e-300))
