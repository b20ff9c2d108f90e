"""Probabilities and thresholds, fitted on validation data."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from curvelens.models.bundle.manifest import GraphFiles, SmearSettings
from curvelens.serving.smears.rule import false_alarm_rate
from curvelens.serving.smears.scoring import Scores

_CELLS_REFUSED = 0.001
_FLAGGED_HEALTHY = 0.001
_LEAST_FALSE_ALARM_RATE = 0.002
"""Another lab's slides are dirtier, to the model, than those of the labs that it was trained on."""


def fit_temperature(logits: NDArray[np.float32], labels: NDArray[np.int64]) -> float:
    """The divisor of the logits that makes the labels likeliest.

    Each label is doubted by 1/(n + 2), or a small set with no error would drive every probability to 1.
    """
    doubt = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        log_p = log_softmax(logits / np.exp(log_temperature), axis=1)
        return -float((1 - doubt) * log_p[np.arange(len(labels)), labels].mean() + doubt * log_p.mean())

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 3), method="bounded").x))


def familiarity_threshold(familiarity_of_cells: Scores) -> float:
    """As strict as it can be while it keeps nearly every real cell."""
    return float(np.clip(np.quantile(familiarity_of_cells, _CELLS_REFUSED), 0.2, 0.9))


def smear_settings(finder: GraphFiles, probabilities: Scores, infected: NDArray[np.bool_]) -> SmearSettings:
    """The strict operating point. A slide has thousands of healthy cells, so very few of them may be flagged."""
    healthy = probabilities[~infected]
    threshold = float(np.clip(np.quantile(healthy, 1 - _FLAGGED_HEALTHY), 0.5, 0.999))
    caught = int(np.sum(probabilities[infected] >= threshold))
    return SmearSettings(
        finder=finder,
        flag_threshold=threshold,
        near_miss_threshold=threshold / 3,
        false_alarm_rate=max(
            _LEAST_FALSE_ALARM_RATE, false_alarm_rate(int(np.sum(healthy >= threshold)), len(healthy))
        ),
        sensitivity=(caught + 1) / (int(infected.sum()) + 2),
    )
