"""Kernel logistic regression on the cells' embeddings, which corrects the model's log odds for one lab.

    log odds = z + b + Σᵢ αᵢ exp(−gamma |x − xᵢ|²)

The model's own log odds z are an offset, so that few decisions change little. The RBF kernel is approximated by random
Fourier features (Rahimi and Recht). So a fit is one vector of a fixed size, each entry a sum over all the cells that
taught it, and it holds no cell's embedding that would have to be erased with its slide.
"""

from functools import cache

import numpy as np
import scipy
from numpy.typing import NDArray
from pydantic import BaseModel

type Embeddings = NDArray[np.float32]
type Values = NDArray[np.float64]

# In simulated reviews of two labs left out, on the embeddings of earlier models, a gamma of 0.5 to 2 did about equally
# well, and a deviation of 4 a little better than one of 1.5.
_GAMMA = 1.0
_PRIOR_DEVIATION = 3.0  # Of the correction, in log odds.
_FREQUENCIES = 512  # The kernel's values are then right to about 0.03.
_ROWS_AT_ONCE = 4096  # Bounds the memory of the features to 16 MB.


class KernelMachine(BaseModel):
    gamma: float
    weights: list[float]
    """One for the cosine and one for the sine of each frequency, and last the bias."""

    @classmethod
    def fit(cls, embeddings: Embeddings, log_odds: Values, infected: NDArray[np.bool], trust: Values) -> KernelMachine:
        """Minimise the log loss, with each cell weighted by its `trust`, plus a Gaussian prior. By L-BFGS."""
        features = _features(embeddings, _GAMMA, _FREQUENCIES)

        def loss(weights: Values) -> tuple[float, Values]:
            odds = log_odds + features @ weights.astype(np.float32)
            residuals = trust * (scipy.special.expit(odds) - infected)
            value = (
                trust @ np.logaddexp(0, np.where(infected, -odds, odds)) + weights @ weights / 2 / _PRIOR_DEVIATION**2
            )
            return value, residuals.astype(np.float32) @ features + weights / _PRIOR_DEVIATION**2

        found = scipy.optimize.minimize(loss, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B", tol=1e-6)
        return cls(gamma=_GAMMA, weights=found.x.round(5).tolist())

    def shifted(self, bias: float) -> KernelMachine:
        """Copy the machine, with `bias` added to every cell's log odds."""
        return KernelMachine(gamma=self.gamma, weights=[*self.weights[:-1], self.weights[-1] + bias])

    def shifts(self, embeddings: Embeddings) -> Values:
        """Give what is to be added to the log odds of each cell."""
        weights = np.array(self.weights, np.float32)
        parts = np.array_split(embeddings, 1 + len(embeddings) // _ROWS_AT_ONCE)
        return np.concatenate([_features(part, self.gamma, len(weights) // 2) @ weights for part in parts], dtype=float)


def log_odds(probabilities: Values) -> Values:
    """Invert the logistic function. A stored probability may have been rounded to 0 or 1."""
    return np.asarray(scipy.special.logit(probabilities.clip(1e-12, 1 - 1e-7)))


def _features(embeddings: Embeddings, gamma: float, frequencies: int) -> Embeddings:
    phases = embeddings @ _directions(embeddings.shape[1], frequencies) * np.float32(np.sqrt(2 * gamma))
    waves = np.hstack([np.cos(phases), np.sin(phases)]) / np.float32(np.sqrt(frequencies))
    return np.hstack([waves, np.ones((len(waves), 1), np.float32)])


@cache
def _directions(dimensions: int, frequencies: int) -> Embeddings:
    """Draw the frequencies. Stored fits depend on them, and NumPy promises a fixed stream only for `RandomState`."""
    return np.random.RandomState(0).standard_normal((dimensions, frequencies)).astype(np.float32)
