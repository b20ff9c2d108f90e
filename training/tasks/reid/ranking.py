"""Ranking metrics under the Market-1501 protocol, which ignores crops with both the query's person and camera."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.manifest import Metric
from curvelens.models.errors import DataError
from curvelens.models.geometry.kernels import Kernel
from curvelens.training.engine.intervals import bootstrap
from curvelens.training.tasks.reid.data import NOBODY, UNKNOWN_CAMERA, Identities
from curvelens.training.tasks.reid.reranking import rerank_shortlist

_SCORES_AT_ONCE = 8_000_000
_RANKS = (1, 5, 10)
_METRIC_NAMES = (*(f"rank-{rank}" for rank in _RANKS), "mAP", "mINP")


@dataclass(frozen=True)
class Embedded:
    embeddings: NDArray[np.float32]
    identities: Identities


@dataclass(frozen=True)
class Ranking:
    """One query's gallery indices, best first, and whether each is a true match."""

    query: int
    order: NDArray[np.intp]
    correct: NDArray[np.bool_]

    @property
    def metrics(self) -> list[float]:
        ranks = np.flatnonzero(self.correct) + 1
        precisions = np.arange(1, len(ranks) + 1) / ranks
        return [*(float(ranks[0] <= rank) for rank in _RANKS), precisions.mean(), precisions[-1]]


def rankings(kernel: Kernel, queries: Embedded, gallery: Embedded, *, rerank: bool = False) -> Iterator[Ranking]:
    """Yield the ranking of each query that has a correct match. `queries` may be `gallery` itself."""
    asked, known = queries.identities, gallery.identities
    step = max(1, _SCORES_AT_ONCE // len(gallery.embeddings))
    for start in range(0, len(queries.embeddings), step):
        scores = kernel.scores(queries.embeddings[start : start + step], gallery.embeddings)
        for query, order in enumerate(np.argsort(-scores, axis=1), start):
            if queries is gallery:
                order = order[order != query]
            if rerank:
                order = rerank_shortlist(kernel, queries.embeddings[query], gallery.embeddings, order)
            person, camera = asked.people[query], asked.cameras[query]
            correct = (known.people == person)[order]
            kept = ~(correct & (known.cameras[order] == camera) & (camera != UNKNOWN_CAMERA))
            if person != NOBODY and correct[kept].any():
                yield Ranking(query, order[kept], correct[kept])


def ranking_metrics(kernel: Kernel, queries: Embedded, gallery: Embedded, *, rerank: bool = False) -> list[Metric]:
    """Return CMC at ranks 1, 5 and 10, mAP and mINP, with intervals from a bootstrap over people."""
    _, person_of = np.unique(queries.identities.people, return_inverse=True)
    totals = np.zeros((person_of.max() + 1, len(_METRIC_NAMES) + 1))
    for ranking in rankings(kernel, queries, gallery, rerank=rerank):
        totals[person_of[ranking.query]] += [*ranking.metrics, 1]
    if not len(totals := totals[totals[:, -1] > 0]):
        raise DataError("Nobody appears both as a query and in another camera's crop, so there is nothing to score.")
    return [bootstrap(name, totals[:, [column, -1]]) for column, name in enumerate(_METRIC_NAMES)]


def mean_average_precision(kernel: Kernel, crops: Embedded) -> float:
    """Return the leave-one-out mAP, with each crop as a query against all the others."""
    return next(metric.value for metric in ranking_metrics(kernel, crops, crops) if metric.name == "mAP")
