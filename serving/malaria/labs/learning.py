"""A lab's fit is learned from its decisions, and cross-validated against the model alone."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from curvelens.serving.malaria.labs.examples import Examples, Mask
from curvelens.serving.malaria.labs.machine import KernelMachine
from curvelens.serving.malaria.labs.results import Performance, Validation

FEWEST_OF_A_KIND = 10
_FOLDS = 5
_WEAK_TRUST = 0.3
_MOST_WEAK = 4000


@dataclass(frozen=True)
class Learned:
    flagged: Mask
    """The flags of whichever is used, the model or the fit. Those of a fit are cross-validated."""
    validation: Validation | None = None
    machine: KernelMachine | None = None


def learn(examples: Examples, flag_threshold: float) -> Learned:
    """Fit the kernel machine, and keep it if it is no worse than the model on slides that it did not learn from."""
    if not examples.confirmed.any():
        return Learned(examples.flagged)
    by_slide = len(np.unique(examples.slide[examples.confirmed])) > 1
    folds = _folds(examples.slide if by_slide else examples.field, examples.confirmed)[examples.suspects]
    validation = Validation(
        decisions=int(examples.decided.sum()),
        confirmed=int(examples.confirmed.sum()),
        model=_performance(examples, examples.flagged),
        fit=None,
        fit_used=False,
        left_out="slides" if by_slide else "fields",
    )
    confirmed = examples.confirmed[examples.suspects]
    if confirmed.sum() < FEWEST_OF_A_KIND or len(np.unique(folds[confirmed])) < 2:
        return Learned(examples.flagged, validation)

    odds = examples.log_odds.copy()
    for fold in np.unique(folds):
        odds[examples.suspects[folds == fold]] += _fit(examples, folds != fold).shifts(
            examples.embeddings[folds == fold]
        )
    flagged = odds >= scipy.special.logit(flag_threshold)
    validation.fit = _performance(examples, flagged)
    validation.fit_used = validation.fit.sensitivity >= validation.model.sensitivity
    if not validation.fit_used:
        return Learned(examples.flagged, validation)
    return Learned(flagged, validation, _fit(examples, np.ones_like(folds, bool)))


def _folds(groups: NDArray[np.intp], confirmed: Mask) -> NDArray[np.intp]:
    """Deal whole groups out to the folds in the order of their parasites, so that each fold gets its share."""
    order = np.argsort(-np.bincount(groups, confirmed), kind="stable")
    return np.argsort(order)[groups] % _FOLDS


def _fit(examples: Examples, among: Mask) -> KernelMachine:
    """Fit on some of the suspects: the decided ones, and as weak negatives those that a review left unflagged."""
    decided = examples.decided[examples.suspects]
    weak = np.flatnonzero(
        among & ~decided & (~examples.flagged & examples.on_slides_with(examples.decided))[examples.suspects]
    )
    rows = np.concatenate([np.flatnonzero(among & decided), weak[:: 1 + len(weak) // _MOST_WEAK]])
    cells = examples.suspects[rows]
    trust = np.where(decided[rows], 1, _WEAK_TRUST)
    return KernelMachine.fit(examples.embeddings[rows], examples.log_odds[cells], examples.confirmed[cells], trust)


def _performance(examples: Examples, flagged: Mask) -> Performance:
    false_alarms = np.sum(flagged & examples.healthy) / max(1, int(examples.healthy.sum()))
    return Performance(sensitivity=flagged[examples.confirmed].mean(), false_alarms=false_alarms)
