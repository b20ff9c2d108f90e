"""Two ways from labelled points to a score for each class, and the choice between them by leave-one-out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np
import scipy
from numpy.typing import NDArray

from curvelens.models.geometry.arrays import TINY, norm, unit
from curvelens.models.geometry.kernels import Cosine, Kernel, Mean

Points = NDArray[np.float32]
Classes = NDArray[np.int64]
Scores = NDArray[np.float64]
Method = Literal["prototypes", "ridge"]

_RIDGE, _SHARPNESS, _SHARPNESS_WITH_DETAIL = 0.02, 1.2, 0.7
_NEARLY_EQUAL = 0.5
_DETAILS, _DETAIL_FOR_LOOKALIKES = (0.0, 0.15, 0.5, 1.5), 0.5
_LOOKALIKE_COSINE = 0.6
"""Classes as near as this on average are one thing to the last block, which then needs detail to tell them apart."""
_DOUBT = 0.15
"""Over the root of the examples' count: by how much another choice must beat the usual one. Twice that for a method."""


@dataclass(frozen=True)
class Examples:
    """`classes` count from 0, with none left out. From the column `detail_from` on, points hold colour and texture."""

    kernel: Kernel
    points: Points
    classes: Classes
    detail_from: int | None = None

    @cached_property
    def members(self) -> NDArray[np.float64]:
        return np.equal.outer(self.classes, np.arange(self.classes.max() + 1)).astype(np.float64)

    @cached_property
    def sizes(self) -> NDArray[np.int64]:
        return np.bincount(self.classes)

    def seen_with(self, points: Points, detail: float) -> Points:
        """So that, among the examples, detail varies `detail` times as much as the rest."""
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


class Choice(NamedTuple):
    method: Method
    detail: float = 0.0


class Machine(Protocol):
    def scores(self, points: Points) -> Scores:
        """A row for each point and a column for each class. They fall towards 0 far from every example."""

    def left_out(self) -> Scores:
        """The scores of each example, had it not been enrolled."""


class Prototypes:
    """The kernel to each class's mean, which keeps its examples' length: a short one would lie near everything."""

    def __init__(self, examples: Examples, detail: float = 0.0, mean: Mean = "ball") -> None:
        self._examples, self._detail, self._mean, self._kernel = examples, detail, mean, examples.kernel
        self._points = examples.seen_with(examples.points, detail)
        self._sums = examples.members.T @ self._kernel.to_averaged(self._points, mean)
        self._lengths = examples.members.T @ norm(self._points) / examples.sizes[:, None]
        self._prototypes = self._prototype(self._sums, examples.sizes, self._lengths)

    def logits(self, points: Points) -> Scores:
        return self._kernel.logits(self._examples.seen_with(points, self._detail).astype(np.float64), self._prototypes)

    def scores(self, points: Points) -> Scores:
        return self._kernel.values(self._examples.seen_with(points, self._detail).astype(np.float64), self._prototypes)

    def left_out(self) -> Scores:
        own, scores = self._examples.classes, self.scores(self._examples.points)
        points = self._points.astype(np.float64)
        others = self._sums[own] - self._kernel.to_averaged(points, self._mean)
        rest = self._prototype(others, (self._examples.sizes[own] - 1).clip(1), self._lengths[own])
        scores[np.arange(len(own)), own] = self._kernel.values(points[:, None], rest[:, None])[:, 0, 0]
        return scores

    def _prototype(self, sums: Scores, counts: NDArray[np.int64], lengths: Scores) -> Scores:
        return unit(self._kernel.from_averaged(sums / counts[:, None], self._mean)) * lengths


class Ridge:
    """Kernel ridge regression onto each class's indicator, with the kernel as wide as the examples are spread.

    From a handful of examples the regression is unsteady, so it is averaged with the cosine to the class's mean.
    """

    def __init__(self, examples: Examples, detail: float) -> None:
        self._examples, self._detail = examples, detail
        self._steady = Prototypes(replace(examples, kernel=Cosine()), detail)
        self._points = examples.seen_with(examples.points, detail)
        gaps, apart = self._gaps(self._points), examples.classes[:, None] != examples.classes
        sharpness = _SHARPNESS_WITH_DETAIL if detail else _SHARPNESS
        self._scale = sharpness / (gaps[apart].mean() + TINY)
        self._inverse: Scores = np.linalg.inv(np.exp(-self._scale * gaps) + _RIDGE * np.eye(len(gaps)))
        self._weights: Scores = self._inverse @ examples.members
        # A class answers to any photo at all, the more so the more examples it has. That much is taken off.
        background, size = np.exp(-sharpness) * self._weights.sum(axis=0), np.sqrt(examples.sizes)
        size -= size.mean()
        self._head_start = size * (size @ background) / (size @ size + _NEARLY_EQUAL)

    def scores(self, points: Points) -> Scores:
        fitted = np.exp(-self._scale * self._gaps(self._examples.seen_with(points, self._detail))) @ self._weights
        return np.asarray((fitted - self._head_start + self._steady.scores(points)) / 2)

    def left_out(self) -> Scores:
        fitted = self._examples.members - self._weights / np.diag(self._inverse)[:, None]
        return np.asarray((fitted - self._head_start + self._steady.left_out()) / 2)

    def _gaps(self, points: Points) -> Scores:
        """For a distance kernel, minus its logit. For an inner product, the squared distance that it induces."""
        logits = self._examples.kernel.logits
        own, theirs = (logits(each[:, None], each[:, None])[:, 0] for each in (points, self._points))
        return np.asarray((own + theirs.T) / 2 - logits(points, self._points), np.float64).clip(0)


def build(examples: Examples, choice: Choice) -> Machine:
    if choice.method == "prototypes" or len(examples.sizes) < 2:
        return Prototypes(examples, choice.detail)
    return Ridge(examples, choice.detail)


def choose(examples: Examples, method: Method | None = None) -> Choice:
    """The usual choice, unless leave-one-out is clearly better with another."""
    if len(examples.sizes) < 2:
        return Choice("prototypes")
    possible: list[Method] = ["ridge", "prototypes"] if examples.kernel.positive_definite else ["prototypes"]
    methods = [method] if method in possible else possible
    details = _DETAILS if examples.detail_from else (0.0,)
    directions = unit(examples.seen_with(examples.points, 0))
    lookalikes = np.mean((directions @ directions.T)[examples.classes[:, None] != examples.classes]) > _LOOKALIKE_COSINE
    usual = Choice(methods[0], _DETAIL_FOR_LOOKALIKES if lookalikes and examples.detail_from else 0.0)
    if examples.sizes.max() < 2:  # There is nothing to leave out.
        return usual

    def risk(choice: Choice) -> float:
        doubt: float = _DOUBT * ((choice != usual) + (choice.method != usual.method)) / len(examples.classes) ** 0.5
        return _risk(examples, build(examples, choice).left_out()) + doubt

    return min((Choice(each, detail) for each in methods for detail in details), key=risk)


def margins(examples: Examples, scores: Scores) -> Scores:
    """By how much each example's own class leads the best other."""
    own = examples.members > 0
    return np.asarray(scores[own] - np.where(own, -np.inf, scores).max(axis=1))


def _risk(examples: Examples, scores: Scores) -> float:
    """A smooth error rate, with every class counting alike. A plain count would be mostly noise at five examples."""
    sizes = examples.sizes[examples.classes]
    leads = margins(examples, scores)[sizes > 1]
    return float(
        np.average(scipy.special.expit(-4 * leads / np.sqrt(np.mean(leads**2) + TINY)), weights=1 / sizes[sizes > 1])
    )
