"""Fitting a gallery's threshold to its own cameras, from a bounded sample of its items."""

from typing import Literal

import numpy as np
from pydantic import BaseModel
from sqlalchemy.orm import Session

from curvelens.models.bundle.manifest import ImpostorDistribution
from curvelens.models.geometry.kernels import Kernel
from curvelens.serving.galleries.index.cache import Cache
from curvelens.serving.galleries.index.columns import LABEL, Column, Positions
from curvelens.serving.galleries.matching import thresholds
from curvelens.serving.galleries.options import GallerySettings
from curvelens.serving.galleries.results import Calibration
from curvelens.serving.galleries.storage.rows import Vectors
from curvelens.serving.store.tables import GalleryRow

_ENOUGH_LABELS = 8
_SEARCHES, _DRAWN = 400, 8_000
_HITS_READ, _OWN_ITEMS_READ = 10, 20
_ENOUGH_PAIRS, _PAIRS_FOR_A_TAIL = 3, 200
_CHANGED_SHARE, _SECONDS_OF_REST = 0.1, 30
_PAIR_RATE = 0.01
_ALLOWANCE = 2


class Evidence(BaseModel):
    """What a gallery showed after `edits` changes. It holds scores alone, and nothing of any person."""

    edits: int
    size: int
    labelled_share: float = 0
    labels: int = 0
    strangers: ImpostorDistribution | None = None
    own_scores: list[float] = []
    stranger_scores: list[float] = []

    def is_stale(self, gallery: GalleryRow, seconds_since_gathering: float) -> bool:
        """Gathering holds searches up. So during a bulk load, evidence from many items may last until they double."""
        recent = self.size >= _DRAWN and seconds_since_gathering < _SECONDS_OF_REST
        return gallery.edits - self.edits > (1 if recent else _CHANGED_SHARE) * self.size

    def calibration(self, kernel: Kernel, gallery: GalleryRow) -> Calibration:
        settings = GallerySettings(**gallery.settings)
        threshold, rate = settings.threshold, settings.false_match_rate
        basis: Literal["override", "labels", "model", "none"] = "none" if threshold is None else "override"
        if threshold is None and self.labels >= _ENOUGH_LABELS:
            # The sampled searches saw only labelled items, and only those of that time.
            seen_share = self.labelled_share * min(1, self.size / max(gallery.size, 1))
            scores = np.array(self.stranger_scores)
            basis, threshold = "labels", thresholds.from_searches(kernel, scores, self.labels, rate, seen_share)
        elif threshold is None and self.strangers:
            basis, threshold = "model", thresholds.from_pairs(kernel, self.strangers, gallery.size, rate)
        return Calibration(
            threshold=threshold,
            basis=basis,
            false_match_rate=rate,
            labels=self.labels,
            own_scores=self.own_scores,
            stranger_scores=self.stranger_scores,
        )


def on_unseen_cameras(strangers: ImpostorDistribution | None) -> ImpostorDistribution | None:
    """A model has measured strangers on its own site. On another they lie closer, by an unknown amount."""
    return strangers and strangers.model_copy(update={"centre": strangers.centre - _ALLOWANCE * strangers.spread})


def pair_threshold(kernel: Kernel, strangers: ImpostorDistribution | None) -> float | None:
    return thresholds.from_pairs(kernel, strangers, 1, _PAIR_RATE) if strangers else None


def gather_evidence(session: Session, cache: Cache, expected: ImpostorDistribution | None) -> Evidence:
    evidence = Evidence(edits=cache.gallery.edits, size=cache.gallery.size, strangers=expected)
    if cache.gallery.size < 2:
        return evidence
    labels, rng = cache.column(session, LABEL), np.random.default_rng(0)
    labelled = labels.present() & cache.alive
    sample = _spread_over_labels(labels, np.flatnonzero(labelled), rng)
    evidence.labels = len(np.unique(labels.groups(sample)))
    evidence.labelled_share = np.count_nonzero(labelled) / cache.gallery.size
    if evidence.labels > 1:
        vectors = cache.vectors(session, sample)
        evidence.stranger_scores = _best_strangers(session, cache, labels, sample, vectors)
        evidence.own_scores = _best_own(session, cache, labels, sample, vectors)
    if evidence.labels < _ENOUGH_LABELS:  # Most pairs of unlabelled items are strangers too.
        sample = rng.permutation(np.flatnonzero(cache.alive))[:_SEARCHES]
        vectors = cache.vectors(session, sample)
    groups = labels.groups(sample)
    apart = np.triu((groups[:, None] != groups) | (groups < 0), k=1)
    evidence.strangers = _adapted(cache.kernel, expected, cache.kernel.scores(vectors, vectors)[apart])
    return evidence


def _spread_over_labels(labels: Column, positions: Positions, rng: np.random.Generator) -> Positions:
    """Everybody's first item comes before anybody's second, so that no frequent visitor decides."""
    drawn = rng.choice(positions, min(_DRAWN, len(positions)), replace=False)
    by_label = np.argsort(groups := labels.groups(drawn), kind="stable")
    turns = np.empty(len(drawn), int)
    turns[by_label] = np.arange(len(drawn)) - np.searchsorted(groups[by_label], groups[by_label])
    return drawn[np.argsort(turns, kind="stable")[:_SEARCHES]]


def _best_strangers(session: Session, cache: Cache, labels: Column, sample: Positions, vectors: Vectors) -> list[float]:
    labelled, best = labels.present() & cache.alive, []
    searches = cache.nearest(session, vectors, _HITS_READ, labelled)
    for own, vector, hits in zip(labels.groups(sample), vectors, searches, strict=True):
        if not len(scores := hits.scores[labels.groups(hits.positions) != own]):
            others = labelled & ~labels.in_groups([own])
            scores = cache.nearest(session, vector[None], 1, others)[0].scores
        best.append(float(scores[0]))
    return best


def _best_own(session: Session, cache: Cache, labels: Column, sample: Positions, vectors: Vectors) -> list[float]:
    members = np.flatnonzero(labels.in_groups(labels.groups(sample)) & cache.alive)
    groups, best = labels.groups(members), []
    for position, own, vector in zip(sample, labels.groups(sample), vectors, strict=True):
        if len(others := members[(groups == own) & (members != position)][:_OWN_ITEMS_READ]):
            best.append(float(cache.rescored(session, vector[None], others, 1).scores[0]))
    return best


def _adapted(
    kernel: Kernel, expected: ImpostorDistribution | None, scores: thresholds.Scores
) -> ImpostorDistribution | None:
    """On cameras that the model has not seen, strangers lie closer than it expects. Never farther, to be safe."""
    if len(scores) < _ENOUGH_PAIRS:
        return expected
    seen = thresholds.fit_strangers(kernel, scores)
    if expected is None:
        return seen if len(scores) >= _PAIRS_FOR_A_TAIL else None
    return ImpostorDistribution(centre=min(seen.centre, expected.centre), spread=expected.spread)
