"""Fitting a gallery's match threshold to its own cameras, from a bounded sample of its items.

The constants are judgements. `benchmarks.strangers` measures the false-match rate that results.
"""

import math
import time
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel
from sqlalchemy import select

from curvelens.models.bundle.manifest import ImpostorDistribution
from curvelens.models.geometry.kernels import Kernel
from curvelens.serving.galleries.index.filters import LABELLED
from curvelens.serving.galleries.index.snapshot import Snapshot
from curvelens.serving.galleries.matching import thresholds
from curvelens.serving.galleries.options import GallerySettings
from curvelens.serving.galleries.results import Calibration
from curvelens.serving.galleries.storage.rows import Keys, Vectors
from curvelens.serving.store.tables import GalleryRow

_ENOUGH_LABELS = 8  # With fewer, the threshold comes from the model's impostor distribution.
_SEARCHES, _DRAWN = 400, 8_000  # That many trial searches are picked from that many random items.
_HITS_READ, _OWN_ITEMS_READ = 10, 20
_PAIRS_FOR_A_CENTRE, _PAIRS_FOR_A_TAIL = 3, 200
_CHANGED_SHARE, _SECONDS_BETWEEN_FITS = 0.1, 30
_PAIR_RATE = 0.01  # The chance that a comparison of two photos matches two strangers.
_NEW_SITE_SIGMAS = 2


class CalibrationStatistics(BaseModel):
    """Genuine and impostor scores, sampled after `edits` changes to a gallery. They hold nothing of any person."""

    edits: int
    size: int
    labelled_share: float = 0
    labels: int = 0
    strangers: ImpostorDistribution | None = None
    own_scores: list[float] = []
    stranger_scores: list[float] = []

    def is_stale(self, gallery: GalleryRow, seconds_since_fit: float) -> bool:
        """A fit delays searches. So during a bulk load, that of a large gallery lasts until the gallery doubles."""
        recent = self.size >= _DRAWN and seconds_since_fit < _SECONDS_BETWEEN_FITS
        return gallery.edits - self.edits > (1 if recent else _CHANGED_SHARE) * self.size

    def calibration(self, kernel: Kernel, gallery: GalleryRow) -> Calibration:
        settings = GallerySettings(**gallery.settings)
        threshold, rate = settings.threshold, settings.false_match_rate
        basis: Literal["override", "labels", "model", "none"] = "none" if threshold is None else "override"
        if threshold is None and self.labels >= _ENOUGH_LABELS:
            # The trial searches saw only labelled items, and only those that existed then.
            seen_share = self.labelled_share * min(1, self.size / max(gallery.size, 1))
            scores = np.array(self.stranger_scores)
            basis, threshold = "labels", thresholds.from_searches(kernel, scores, self.labels, rate, seen_share)
        elif threshold is None and self.strangers:
            basis, threshold = "model", thresholds.from_pairs(kernel, self.strangers, gallery.size, rate)
        shown = self.model_dump(include={"labels", "own_scores", "stranger_scores"})
        return Calibration(threshold=threshold, basis=basis, false_match_rate=rate, **shown)


class Calibrated(NamedTuple):
    calibration: Calibration
    statistics: CalibrationStatistics
    fitted_at: float
    is_stored: bool


def calibrated(snapshot: Snapshot, *, afresh: bool = False) -> Calibrated:
    """Use the newest statistics in the store or in memory. Sample new ones if they are stale, or `afresh` and old."""
    found = snapshot.derived(_newest)
    if afresh and found.statistics.edits != snapshot.gallery.edits:
        found = _newest(snapshot, found, afresh=True)
    snapshot.needs_maintenance |= not found.is_stored
    return found


def on_unseen_cameras(impostors: ImpostorDistribution | None) -> ImpostorDistribution | None:
    """Shift a model's impostor distribution two sigmas closer, since strangers score higher at a new site."""
    return impostors and impostors.model_copy(update={"centre": impostors.centre - _NEW_SITE_SIGMAS * impostors.spread})


def pair_threshold(kernel: Kernel, impostors: ImpostorDistribution | None) -> float | None:
    return thresholds.from_pairs(kernel, impostors, 1, _PAIR_RATE) if impostors else None


def sample_statistics(snapshot: Snapshot) -> CalibrationStatistics:
    """Search for sampled items, and note each one's best score within its own label and outside it."""
    gallery, expected = snapshot.gallery, on_unseen_cameras(snapshot.model.manifest.strangers)
    statistics = CalibrationStatistics(edits=gallery.edits, size=gallery.size, strangers=expected)
    if gallery.size < 2:
        return statistics
    labelled, rng = snapshot.keys(LABELLED), np.random.default_rng(0)
    sample = _stratified_sample(snapshot, labelled, rng)
    statistics.labels, statistics.labelled_share = len(np.unique(snapshot.labels(sample))), len(labelled) / gallery.size
    if statistics.labels > 1:
        vectors = snapshot.vectors(sample)
        statistics.stranger_scores = _best_impostor_scores(snapshot, sample, vectors)
        statistics.own_scores = _best_genuine_scores(snapshot, labelled, sample, vectors)
    if statistics.labels < _ENOUGH_LABELS:  # Most pairs of unlabelled items are impostor pairs too.
        vectors = snapshot.vectors(sample := rng.permutation(snapshot.keys())[:_SEARCHES])
    labels = snapshot.labels(sample)
    apart = np.triu((labels[:, None] != labels) | (labels < 0), k=1)
    statistics.strangers = _adapted(snapshot.kernel, expected, snapshot.kernel.scores(vectors, vectors)[apart])
    return statistics


def _newest(snapshot: Snapshot, previous: Calibrated | None, *, afresh: bool = False) -> Calibrated:
    stored = snapshot.session.scalar(select(GalleryRow.calibration).where(GalleryRow.id == snapshot.gallery.id))
    statistics = CalibrationStatistics(**stored) if stored and not snapshot.redecoded else None
    is_stored, fitted_at = True, previous.fitted_at if previous else -math.inf
    if previous and (not statistics or previous.statistics.edits > statistics.edits):
        statistics, is_stored = previous.statistics, False
    if afresh or not statistics or statistics.is_stale(snapshot.gallery, time.monotonic() - fitted_at):
        statistics, fitted_at, is_stored = sample_statistics(snapshot), time.monotonic(), False
    return Calibrated(statistics.calibration(snapshot.kernel, snapshot.gallery), statistics, fitted_at, is_stored)


def _stratified_sample(snapshot: Snapshot, keys: Keys, rng: np.random.Generator) -> Keys:
    """Take each label's first item before any label's second, so that a frequent visitor cannot dominate."""
    drawn = rng.choice(keys, min(_DRAWN, len(keys)), replace=False)
    by_label = np.argsort(labels := snapshot.labels(drawn), kind="stable")
    ranks = np.empty(len(drawn), int)
    ranks[by_label] = np.arange(len(drawn)) - np.searchsorted(labels[by_label], labels[by_label])
    return drawn[np.argsort(ranks, kind="stable")[:_SEARCHES]]


def _best_impostor_scores(snapshot: Snapshot, sample: Keys, vectors: Vectors) -> list[float]:
    searches, best = snapshot.search(vectors, _HITS_READ, LABELLED), []
    for own, vector, hits in zip(snapshot.labels(sample), vectors, searches, strict=True):
        if not len(scores := hits.scores[snapshot.labels(hits.keys) != own]):
            scores = snapshot.search(vector[None], 1, LABELLED, without_labels=[own])[0].scores
        best.append(float(scores[0]))
    return best


def _best_genuine_scores(snapshot: Snapshot, labelled: Keys, sample: Keys, vectors: Vectors) -> list[float]:
    members = labelled[np.isin(snapshot.labels(labelled), snapshot.labels(sample))]
    labels, best = snapshot.labels(members), []
    for key, own, vector in zip(sample, snapshot.labels(sample), vectors, strict=True):
        if len(others := members[(labels == own) & (members != key)][:_OWN_ITEMS_READ]):
            best.append(float(snapshot.rescore(vector[None], others).scores[0]))
    return best


def _adapted(
    kernel: Kernel, expected: ImpostorDistribution | None, scores: thresholds.Scores
) -> ImpostorDistribution | None:
    """Move the expected distribution's centre to that of the gallery's own pairs, but only if that is stricter."""
    if len(scores) < _PAIRS_FOR_A_CENTRE:
        return expected
    seen = thresholds.fit_impostors(kernel, scores)
    if expected is None:
        return seen if len(scores) >= _PAIRS_FOR_A_TAIL else None
    return ImpostorDistribution(centre=min(seen.centre, expected.centre), spread=expected.spread)
