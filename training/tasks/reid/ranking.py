"""The standard protocol: a query's own person, as its own camera saw them, is left out of its ranking."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.manifest import Metric
from curvelens.models.errors import DataError
from curvelens.models.geometry.kernels import Kernel
from curvelens.training.engine.intervals import resampled
from curvelens.training.tasks.reid.data import NOBODY, UNKNOWN_CAMERA, Identities
from curvelens.training.tasks.reid.reranking import reranked

_SCORES_AT_ONCE = 8_000_000
_RANKS = (1, 5, 10)
_MEASURES = (*(f"rank-{rank}" for rank in _RANKS), "mAP", "mINP")


@dataclass(frozen=True)
class Embedded:
    embeddings: NDArray[np.float32]
    identities: Identities


@dataclass(frozen=True)
class Ranking:
    query: int
    order: NDArray[np.intp]
    correct: NDArray[np.bool_]

    @property
    def measures(self) -> list[float]:
        ranks = np.flatnonzero(self.correct) + 1
        precisions = np.arange(1, len(ranks) + 1) / ranks
        return [*(float(ranks[0] <= rank) for rank in _RANKS), precisions.mean(), precisions[-1]]


def rankings(kernel: Kernel, queries: Embedded, gallery: Embedded, *, rerank: bool = False) -> Iterator[Ranking]:
    """For each query that has a right answer. `queries` may be `gallery` itself."""
    asked, known = queries.identities, gallery.identities
    step = max(1, _SCORES_AT_ONCE // len(gallery.embeddings))
    for start in range(0, len(queries.embeddings), step):
        scores = kernel.scores(queries.embeddings[start : start + step], gallery.embeddings)
        for query, order in enumerate(np.argsort(-scores, axis=1), start):
            if queries is gallery:
                order = order[order != query]
            if rerank:
                order = reranked(kernel, queries.embeddings[query], gallery.embeddings, order)
            person, camera = asked.people[query], asked.cameras[query]
            correct = (known.people == person)[order]
            kept = ~(correct & (known.cameras[order] == camera) & (camera != UNKNOWN_CAMERA))
            if person != NOBODY and correct[kept].any():
                yield Ranking(query, order[kept], correct[kept])


def ranking_figures(kernel: Kernel, queries: Embedded, gallery: Embedded, *, rerank: bool = False) -> list[Metric]:
    """With intervals that resample people."""
    _, person_of = np.unique(queries.identities.people, return_inverse=True)
    totals = np.zeros((person_of.max() + 1, len(_MEASURES) + 1))
    for ranking in rankings(kernel, queries, gallery, rerank=rerank):
        totals[person_of[ranking.query]] += [*ranking.measures, 1]
    if not len(totals := totals[totals[:, -1] > 0]):
        raise DataError("Nobody appears both as a query and in another camera's crop, so there is nothing to score.")
    return [
        resampled(name, totals[:, [column, -1]], lambda sums: float(sums[0] / sums[1]))
        for column, name in enumerate(_MEASURES)
    ]


def mean_average_precision(kernel: Kernel, crops: Embedded) -> float:
    """Each crop against all the others."""
    return next(figure.value for figure in ranking_figures(kernel, crops, crops) if figure.name == "mAP")
