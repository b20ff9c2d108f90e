"""Samples N-way K-shot episodes from a seed, and measures a classifier's accuracy on them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.manifest import Metric
from curvelens.models.errors import DataError
from curvelens.models.geometry.kernels import Cosine, Kernel, Mean
from curvelens.serving.galleries.classes import estimators
from curvelens.serving.galleries.classes.estimators import ClassIds, Examples, Points, Prototypes, Scores

Scorer = Callable[[Points, ClassIds, Points], Scores]
"""Takes support points, their classes and query points, and returns each query's score for each class."""

QUERIES = 15  # Per class, as is customary in few-shot benchmarks.


class Episode(NamedTuple):
    """The indices of the support and query images, and their classes, numbered from 0 within the episode."""

    support: NDArray[np.intp]
    support_classes: ClassIds
    queries: NDArray[np.intp]
    query_classes: ClassIds


def gallery_scorer(kernel: Kernel, detail_from: int | None) -> Scorer:
    def scores(points: Points, classes: ClassIds, queries: Points) -> Scores:
        examples = Examples(kernel, points, classes, detail_from)
        return estimators.fit(examples, estimators.choose(examples)).scores(queries)

    return scores


def prototype_scorer(kernel: Kernel, mean: Mean) -> Scorer:
    """Score as a prototypical network does. Every class must have the same number of support points."""

    def scores(points: Points, classes: ClassIds, queries: Points) -> Scores:
        prototypes: Points = kernel.mean(points.reshape(classes[-1] + 1, -1, points.shape[1]), mean)
        return np.asarray(kernel.logits(queries, prototypes), np.float64)

    return scores


def cosine_prototypes(features: Points, classes: ClassIds, queries: Points) -> Scores:
    """Score by the cosine to each class's mean, which is the baseline."""
    kernel = Cosine()
    return Prototypes(Examples(kernel, kernel.points(features), classes)).scores(queries)


def class_members(classes: ClassIds, *, more_than: int) -> list[NDArray[np.intp]]:
    """Return the indices of each class that has more than `more_than` images."""
    return [indices for each in np.unique(classes) if len(indices := np.flatnonzero(classes == each)) > more_than]


def episodes(classes: ClassIds, *, ways: int | None, shots: int, count: int, seed: int = 0) -> Iterator[Episode]:
    """Sample episodes. If `ways` is None, each has all the classes, and all their other images as queries."""
    if len(members := class_members(classes, more_than=shots)) < 2:
        raise DataError(f"An episode needs two classes with more than {shots} images each.")
    rng = np.random.default_rng(seed)
    for _ in range(count):
        drawn = [rng.permutation(members[each]) for each in rng.permutation(len(members))[:ways]]
        asked, own = [indices[shots : shots + QUERIES if ways else None] for indices in drawn], np.arange(len(drawn))
        support = np.concatenate([indices[:shots] for indices in drawn])
        yield Episode(support, own.repeat(shots), np.concatenate(asked), own.repeat(list(map(len, asked))))


def accuracies(scorer: Scorer, points: Points, drawn: list[Episode]) -> NDArray[np.float64]:
    answers = (
        scorer(points[each.support], each.support_classes, points[each.queries]).argmax(axis=1) for each in drawn
    )
    return np.array([np.mean(answer == each.query_classes) for answer, each in zip(answers, drawn, strict=True)])


def mean_metric(name: str, values: NDArray[np.float64]) -> Metric:
    """Return the mean over episodes, with a normal 95% interval that holds for these classes and images only."""
    mean, margin = values.mean(), 1.96 * values.std(ddof=1) / np.sqrt(len(values))
    return Metric(name=name, value=mean, low=max(0, mean - margin), high=min(1, mean + margin))
