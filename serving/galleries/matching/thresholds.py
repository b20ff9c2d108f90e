"""Match thresholds for a stated false-match rate, which is the chance that a search for a stranger finds a match.

Impostor scores are modelled as normal on the kernel's log-distance scale. The constants are judgements.
"""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.manifest import ImpostorDistribution
from curvelens.models.geometry.kernels import Kernel

Scores = NDArray[np.floating]

_ONE_SIGMA = 0.1587  # The share of a normal distribution that lies over one sigma below its mean.
_TAIL, _LEAST_SPREAD = 1e-3, 1e-3
_WINSOR_SIGMAS, _STANDARD_ERRORS = 3, 2.5
_EVENTS_FOR_A_QUANTILE = 10  # An empirical quantile is trusted once this many samples lie beyond it.


def fit_impostors(kernel: Kernel, scores: Scores) -> ImpostorDistribution:
    """Fit a normal to pairs of different people, by their median and their near tail, where false matches arise."""
    tail = min(max(_TAIL, _EVENTS_FOR_A_QUANTILE / len(scores)), _ONE_SIGMA)
    near, centre = np.quantile(kernel.log_distance(scores), (tail, 0.5))
    return ImpostorDistribution(centre=centre, spread=max((near - centre) / _sigmas(tail), _LEAST_SPREAD))


def from_pairs(kernel: Kernel, impostors: ImpostorDistribution, size: int, rate: float) -> float:
    """Set the threshold from pair scores, with a Šidák correction for the `size` items that a search meets."""
    pair_rate = -math.expm1(math.log1p(-rate) / max(size, 1))
    return kernel.score_at(impostors.centre + impostors.spread * _sigmas(pair_rate))


def from_searches(kernel: Kernel, best_impostors: Scores, people: int, rate: float, seen_share: float) -> float:
    """Set the threshold from the best impostor score of trial searches, which met `seen_share` of the gallery.

    Crops of one person are correlated, so the sample size is taken to be `people`. The threshold is a confidence
    bound, which is stricter for fewer people, so that sampling error seldom makes it exceed the rate.
    """
    log_distance, rate = kernel.log_distance(best_impostors), -math.expm1(math.log1p(-rate) * seen_share)
    # Winsorised at three sigmas, so that one mislabelled crop cannot move the threshold.
    near, centre, far = np.quantile(log_distance, (_ONE_SIGMA, 0.5, 1 - _ONE_SIGMA))
    reach = _WINSOR_SIGMAS * max(centre - near, (far - near) / 2)
    winsorised = log_distance.clip(centre - reach, centre + reach)
    sigmas = -_sigmas(rate)
    margin = _STANDARD_ERRORS * math.sqrt((2 + sigmas**2) / people)
    bound = winsorised.mean() - max(winsorised.std(), _LEAST_SPREAD) * (sigmas + margin)
    if people * rate >= _EVENTS_FOR_A_QUANTILE:  # The observed tail may be heavier than a normal one.
        bound = min(bound, np.quantile(log_distance, rate))
    return kernel.score_at(float(bound))


def _sigmas(chance: float) -> float:
    """Return the standard normal quantile of a probability."""
    return NormalDist().inv_cdf(max(chance, 1e-300))
