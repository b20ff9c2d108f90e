"""Probabilities and thresholds, fitted on validation data."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from curvelens.models.bundle.manifest import GraphFiles, SmearSettings
from curvelens.serving.malaria.fields.scoring import Scores
from curvelens.serving.malaria.rule import false_alarm_rate

_CELLS_REFUSED = 0.001
MOST_FLAGGED_HEALTHY = 0.0025
_NEAR_MISSES = 0.01


def familiarity_threshold(familiarity_of_cells: Scores) -> float:
    """As strict as it can be while it keeps nearly every real cell."""
    return float(np.clip(np.quantile(familiarity_of_cells, _CELLS_REFUSED), 0.2, 0.9))


def smear_settings(finder: GraphFiles, log_odds: Scores, infected: NDArray[np.bool_]) -> SmearSettings:
    """A cell is flagged when it is likelier infected than not, or later still if that flags too many healthy ones."""
    scale, shift = fit_field_odds(log_odds, infected)
    probabilities = expit(scale * log_odds + shift)
    healthy = probabilities[~infected]
    near_miss, loosest = np.quantile(healthy, (1 - _NEAR_MISSES, 1 - MOST_FLAGGED_HEALTHY)).tolist()
    flag = min(max(loosest, 0.5), 0.99)
    caught, false_alarms = int(np.sum(probabilities[infected] >= flag)), int(np.sum(healthy >= flag))
    near_misses = int(np.sum((healthy >= near_miss) & (healthy < flag)))
    return SmearSettings(
        finder=finder,
        odds_scale=scale,
        odds_shift=shift,
        flag_threshold=flag,
        near_miss_threshold=min(near_miss, flag),
        false_alarm_rate=false_alarm_rate(false_alarms, len(healthy)),
        near_miss_rate=max(1, near_misses) / len(healthy),
        sensitivity=sensitivity(caught, int(infected.sum())),
    )


def sensitivity(caught: int, infected: int) -> float:
    """By Laplace's rule of succession, so that a few cells that were all caught do not claim 100%."""
    return (caught + 1) / (infected + 2)


def fit_field_odds(log_odds: Scores, infected: NDArray[np.bool_]) -> tuple[float, float]:
    """Platt's scale and shift, with his softened labels."""
    target = np.where(infected, 1 - 1 / (infected.sum() + 2), 1 / ((~infected).sum() + 2))

    def loss(line: NDArray[np.float64]) -> float:
        fitted = line[0] * log_odds + line[1]
        return float(np.sum(np.logaddexp(0, fitted) - target * fitted))

    scale, shift = minimize(loss, (1.0, -4.0), bounds=((0.1, 10), (-30, 30))).x
    return float(scale), float(shift)
