"""Two few-shot estimators, prototypes and kernel ridge regression, and the choice between them by leave-one-out.

The constants were chosen on classes and data sets that are kept out of `benchmarks.few_shot`: see docs/results.md.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np
import scipy
from numpy.typing import NDArray

from curvelens.models.geometry.arrays import TINY, norm, unit
from curvelens.models.geometry.kernels import Cosine, Kernel, Mean

Points = NDArray[np.float32]
ClassIds = NDArray[np.int64]
Scores = NDArray[np.float64]
Method = Literal["prototypes", "ridge"]

_RIDGE, _GAMMA, _GAMMA_WITH_DETAIL = 0.02, 1.2, 0.7  # Gamma is in units of the mean distance between classes.
_SIZE_BIAS_SHRINKAGE = 0.5  # Keeps the correction for class sizes near 0 when they are nearly equal.
_DETAIL_WEIGHTS, _DETAIL_FOR_LOOKALIKES = (0.0, 0.15, 0.5, 1.5), 0.5
_LOOKALIKE_COSINE = 0.6  # Above this mean cosine between classes, colour and texture are used by default.
_SWITCH_PENALTY = 0.15  # Divided by √examples, it is added to the loss of any choice but the default.


@dataclass(frozen=True)
class Examples:
    """Labelled points, whose `classes` count from 0 without gaps. Columns from `detail_from` on hold texture."""

    kernel: Kernel
    points: Points
    classes: ClassIds
    detail_from: int | None = None

    @cached_property
    def one_hot(self) -> NDArray[np.float64]:
        return np.equal.outer(self.classes, np.arange(self.classes.max() + 1)).astype(np.float64)

    @cached_property
    def sizes(self) -> NDArray[np.int64]:
        return np.bincount(self.classes)

    def reweighted(self, points: Points, detail: float) -> Points:
        """Scale the detail columns to `detail` times the variance that the other columns have among the examples."""
        if self.detail_from is None:
            return points
        subject, rest = np.split(points, [self.detail_from], axis=1)
        if not detail:
            return subject
        return self.kernel.weights(np.hstack([subject, np.float32(detail * self._variance_ratio) ** 0.5 * rest]))

    @cached_property
    def _variance_ratio(self) -> float:
        variances = self.points.var(axis=0) + TINY
        return float(variances[: self.detail_from].sum() / variances[self.detail_from :].sum())


class Hyperparameters(NamedTuple):
    method: Method
    detail: float = 0.0


class Estimator(Protocol):
    def scores(self, points: Points) -> Scores:
        """Return a row for each point and a column for each class. Scores fall towards 0 far from every example."""

    def leave_one_out(self) -> Scores:
        """Return the scores that each example would get from an estimator fitted without it."""


class Prototypes:
    """Scores by the kernel to each class's mean, rescaled to its examples' norm: a short mean is near everything."""

    def __init__(self, examples: Examples, detail: float = 0.0, mean: Mean = "ball") -> None:
        self._examples, self._detail, self._mean, self._kernel = examples, detail, mean, examples.kernel
        self._points = examples.reweighted(examples.points, detail)
        self._sums = examples.one_hot.T @ self._kernel.to_averaged(self._points, mean)
        self._lengths = examples.one_hot.T @ norm(self._points) / examples.sizes[:, None]
        self._prototypes = self._prototype(self._sums, examples.sizes, self._lengths)

    def logits(self, points: Points) -> Scores:
        return self._kernel.logits(self._examples.reweighted(points, self._detail).astype(np.float64), self._prototypes)

    def scores(self, points: Points) -> Scores:
        return self._kernel.values(self._examples.reweighted(points, self._detail).astype(np.float64), self._prototypes)

    def leave_one_out(self) -> Scores:
        own, scores = self._examples.classes, self.scores(self._examples.points)
        points = self._points.astype(np.float64)
        others = self._sums[own] - self._kernel.to_averaged(points, self._mean)
        rest = self._prototype(others, (self._examples.sizes[own] - 1).clip(1), self._lengths[own])
        scores[np.arange(len(own)), own] = self._kernel.values(points[:, None], rest[:, None])[:, 0, 0]
        return scores

    def _prototype(self, sums: Scores, counts: NDArray[np.int64], lengths: Scores) -> Scores:
        return unit(self._kernel.from_averaged(sums / counts[:, None], self._mean)) * lengths


class Ridge:
    """Scores by kernel ridge regression onto one-hot classes, with a bandwidth set by the distance between classes.

    A regression on few examples has a high variance, so it is averaged with the cosine to each class's mean.
    """

    def __init__(self, examples: Examples, detail: float) -> None:
        self._examples, self._detail = examples, detail
        self._cosines = Prototypes(replace(examples, kernel=Cosine()), detail)
        self._points = examples.reweighted(examples.points, detail)
        distances, apart = self._distances(self._points), examples.classes[:, None] != examples.classes
        gamma = _GAMMA_WITH_DETAIL if detail else _GAMMA
        self._scale = gamma / (distances[apart].mean() + TINY)
        self._inverse: Scores = np.linalg.inv(np.exp(-self._scale * distances) + _RIDGE * np.eye(len(distances)))
        self._weights: Scores = self._inverse @ examples.one_hot
        # A larger class scores higher for any photo. That bias is regressed on √size, and subtracted.
        background, size = np.exp(-gamma) * self._weights.sum(axis=0), np.sqrt(examples.sizes)
        size -= size.mean()
        self._size_bias = size * (size @ background) / (size @ size + _SIZE_BIAS_SHRINKAGE)

    def scores(self, points: Points) -> Scores:
        similarities = np.exp(-self._scale * self._distances(self._examples.reweighted(points, self._detail)))
        return np.asarray((similarities @ self._weights - self._size_bias + self._cosines.scores(points)) / 2)

    def leave_one_out(self) -> Scores:
        fitted = self._examples.one_hot - self._weights / np.diag(self._inverse)[:, None]
        return np.asarray((fitted - self._size_bias + self._cosines.leave_one_out()) / 2)

    def _distances(self, points: Points) -> Scores:
        """Return minus the logit of a distance kernel, or half the squared distance that an inner product induces."""
        logits = self._examples.kernel.logits
        own, theirs = (logits(each[:, None], each[:, None])[:, 0] for each in (points, self._points))
        return np.asarray((own + theirs.T) / 2 - logits(points, self._points), np.float64).clip(0)


def fit(examples: Examples, chosen: Hyperparameters) -> Estimator:
    if chosen.method == "prototypes" or len(examples.sizes) < 2:
        return Prototypes(examples, chosen.detail)
    return Ridge(examples, chosen.detail)


def choose(examples: Examples, method: Method | None = None) -> Hyperparameters:
    """Return the default hyperparameters, unless others have a clearly lower leave-one-out loss."""
    if len(examples.sizes) < 2:
        return Hyperparameters("prototypes")
    possible: list[Method] = ["ridge", "prototypes"] if examples.kernel.positive_definite else ["prototypes"]
    methods = [method] if method in possible else possible
    details = _DETAIL_WEIGHTS if examples.detail_from else (0.0,)
    directions = unit(examples.reweighted(examples.points, 0))
    lookalikes = np.mean((directions @ directions.T)[examples.classes[:, None] != examples.classes]) > _LOOKALIKE_COSINE
    default = Hyperparameters(methods[0], _DETAIL_FOR_LOOKALIKES if lookalikes and examples.detail_from else 0.0)
    if examples.sizes.max() < 2:  # There is nothing to leave out.
        return default

    def penalised_loss(other: Hyperparameters) -> float:
        switches = (other != default) + (other.method != default.method)
        penalty: float = _SWITCH_PENALTY * switches / len(examples.classes) ** 0.5
        return _loss(examples, fit(examples, other).leave_one_out()) + penalty

    return min((Hyperparameters(each, detail) for each in methods for detail in details), key=penalised_loss)


def _loss(examples: Examples, scores: Scores) -> float:
    """Return the class-balanced mean of a sigmoid of each margin. A count of errors is too noisy at five examples."""
    own, sizes = examples.one_hot > 0, examples.sizes[examples.classes]
    margins = (scores[own] - np.where(own, -np.inf, scores).max(axis=1))[sizes > 1]
    losses = scipy.special.expit(-4 * margins / np.sqrt(np.mean(margins**2) + TINY))
    return float(np.average(losses, weights=1 / sizes[sizes > 1]))
