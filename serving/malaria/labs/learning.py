"""A lab's fit is learned from its decisions, and cross-validated against the model alone."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from curvelens.serving.malaria.labs.examples import Examples, Mask
from curvelens.serving.malaria.labs.machine import KernelMachine, Values
from curvelens.serving.malaria.labs.results import Performance, Validation

FEWEST_PARASITES = 10  # Fewer confirmed cells give neither a fit nor a sensitivity. A judgement.
_FOLDS = 5
_WEAK_TRUST = 0.1
"""The weight of an undecided suspect as a healthy cell. In simulated reviews, 0 let false alarms rise, and 0.3 cost
sensitivity, since some of these cells are parasites."""
_AUC_NOISE = 0.03  # About the standard error of an AUC on 200 decisions.
_MOST_WEAK = 4000  # Bounds the time of a fit.
_LOWEST_FLAG = 0.1  # The fit flags from this probability: a miss is taken to cost nine false alarms. A judgement.
_MOST_FALSE_ALARMS = 0.005
"""The threshold is raised to keep to this. At 0.007, up to 3 in 10 simulated fits exceeded 1% on new fields."""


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
        left_out="slides" if by_slide else "fields",
    )
    confirmed = examples.confirmed[examples.suspects]
    if confirmed.sum() < FEWEST_PARASITES or len(np.unique(folds[confirmed])) < 2:
        return Learned(examples.flagged, validation)

    odds = examples.log_odds.copy()
    for fold in np.unique(folds):
        machine = _fit(examples, folds != fold)
        odds[examples.suspects[folds == fold]] += machine.shifts(examples.embeddings[folds == fold])
    # The machine's bias moves its own threshold onto the model's, so that one threshold holds for every cell.
    threshold = scipy.special.logit(flag_threshold)
    odds[examples.suspects] += (bias := threshold - _threshold(examples, odds))
    flagged = odds >= threshold
    validation.fit = _performance(examples, flagged)
    validation.fit_used = _no_worse(examples, odds, validation.fit, validation.model)
    if not validation.fit_used:
        return Learned(examples.flagged, validation)
    return Learned(flagged, validation, _fit(examples, np.ones_like(folds, bool)).shifted(bias))


def _folds(groups: NDArray[np.intp], confirmed: Mask) -> NDArray[np.intp]:
    """Deal whole groups out to the folds in the order of their parasites, so that each fold gets its share."""
    order = np.argsort(-np.bincount(groups, confirmed), kind="stable")
    return np.argsort(order)[groups] % _FOLDS


def _fit(examples: Examples, among: Mask) -> KernelMachine:
    """Fit on some of the suspects: the decided ones, and as weak negatives those that a review left unflagged."""
    decided = examples.decided[examples.suspects]
    passed_over = ~examples.decided & ~examples.flagged & examples.on_slides_with(examples.decided)
    weak = np.flatnonzero(among & passed_over[examples.suspects])
    rows = np.concatenate([np.flatnonzero(among & decided), weak[:: 1 + len(weak) // _MOST_WEAK]])
    cells, trust = examples.suspects[rows], np.where(decided[rows], 1, _WEAK_TRUST)
    return KernelMachine.fit(examples.embeddings[rows], examples.log_odds[cells], examples.confirmed[cells], trust)


def _threshold(examples: Examples, odds: Values) -> float:
    """Choose the log odds from which the fit flags a suspect."""
    # An undecided cell of an infected slide may be a parasite, so it counts only by its chance of being healthy.
    unknown = ~examples.decided & examples.on_slides_with(examples.confirmed)
    healthy = np.where(unknown, scipy.special.expit(-odds), ~examples.confirmed)
    order = examples.suspects[np.argsort(-odds[examples.suspects])]
    too_many = odds[order[np.cumsum(healthy[order]) > _MOST_FALSE_ALARMS * healthy.sum()]]
    return float(too_many.max(initial=scipy.special.logit(_LOWEST_FLAG))) + 1e-6


def _no_worse(examples: Examples, odds: Values, fit: Performance, model: Performance) -> bool:
    """Require that the fit ranks the decided cells no worse, by ROC AUC, and that it catches no fewer parasites.

    It may catch fewer only where the model raises too many false alarms, and the fit fewer.
    """

    def auc(scores: Values) -> float:
        infected, healthy = scores[examples.confirmed], scores[examples.decided & ~examples.confirmed]
        pairs = len(infected) * len(healthy)
        return float(scipy.stats.mannwhitneyu(infected, healthy).statistic / pairs) if pairs else 1

    catches_more = (fit.sensitivity, -fit.false_alarms) >= (model.sensitivity, -model.false_alarms)
    quieter = model.false_alarms > max(fit.false_alarms, _MOST_FALSE_ALARMS)
    return auc(odds) >= auc(examples.log_odds) - _AUC_NOISE and (catches_more or quieter)


def _performance(examples: Examples, flagged: Mask) -> Performance:
    false_alarms = np.sum(flagged & examples.healthy) / max(1, int(examples.healthy.sum()))
    return Performance(sensitivity=flagged[examples.confirmed].mean(), false_alarms=false_alarms)
