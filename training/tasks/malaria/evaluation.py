"""How well a model reads marked fields."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvelens.models.images.sources import ImageSource
from curvelens.serving.malaria.fields.cascade import STAGES
from curvelens.serving.malaria.results import FieldReading, SmearOptions
from curvelens.serving.results import Failure
from curvelens.training.engine.evaluation import Evaluation, EvaluationRequest, Evaluator
from curvelens.training.engine.intervals import share
from curvelens.training.tasks.malaria.data.marks import (
    DIFFICULT,
    HEALTHY,
    INFECTED,
    MARKS_FILE,
    Marks,
    label_finds,
    read_marks,
)

_SHARES = {
    "cells found": ("matched", "marked"),
    "finds that are marked cells": ("matched", "found"),
    "finder F1": ("twice matched", "marked and found"),
    "infected cells caught": ("infected caught", "infected"),
    "infected cells above 98% of healthy ones": ("infected ranked", "infected"),
    "rings caught": ("rings caught", "rings"),
    "healthy cells flagged": ("healthy flagged", "healthy found"),
    "all finds flagged": ("flagged", "found"),
}


class ScoredField(NamedTuple):
    """A field's finds, each with its true label, beside the marks. An unmarked find's label is empty."""

    marks: Marks
    labels: NDArray[np.str_]
    probabilities: NDArray[np.float64]
    flagged: NDArray[np.bool_]
    stages: NDArray[np.str_]
    missed: int
    """Infected cells that were never found, even because the field was refused."""

    @classmethod
    def of(cls, marks: Marks, result: FieldReading | Failure) -> ScoredField:
        cells = [] if isinstance(result, Failure) else result.cells
        circles = np.array([(cell.x, cell.y, cell.diameter) for cell in cells], np.float32).reshape(-1, 3)
        labels, missed = label_finds(circles, marks[marks.red])
        if marks.are_spots.any():  # Its red cells are unmarked, and healthy unless a parasite is.
            labels = np.where(labels == "", HEALTHY, labels)
        probabilities, stages = [cell.probability for cell in cells], [cell.stage or "" for cell in cells]
        flagged = np.array([cell.flagged for cell in cells], bool)
        return cls(marks, labels, np.array(probabilities), flagged, np.array(stages, str), len(missed))

    @property
    def infected(self) -> NDArray[np.bool_]:
        return np.isin(self.labels, INFECTED)


def evaluate_fields(marks: Sequence[Marks], results: Sequence[FieldReading | Failure]) -> Evaluation:
    fields = [ScoredField.of(*pair) for pair in zip(marks, results, strict=True)]
    healthy = np.concatenate([field.probabilities[field.labels == HEALTHY] for field in fields])
    tallies = [_tally(field, float(np.quantile(healthy, 0.98)) if len(healthy) else 1) for field in fields]
    figures = [
        figure
        for name, (hits, trials) in _SHARES.items()
        for figure in share(name, [tally[hits] for tally in tallies], [tally[trials] for tally in tallies])
    ]
    total = sum(tallies, Counter[str]())
    outcomes = {
        "infected": (total["infected caught"], total["infected found"], total["infected"]),
        "healthy": (total["healthy flagged"], total["healthy found"], total["healthy"]),
    }
    return Evaluation(
        images=len(results),
        groups=len(results),
        figures=tuple(figures),
        confusion={
            truth: {"flagged": flagged, "not flagged": found - flagged, "not found": marked - found}
            for truth, (flagged, found, marked) in outcomes.items()
        },
        unread=[result for result in results if isinstance(result, Failure)],
    )


def stage_confusion(fields: Sequence[ScoredField]) -> NDArray[np.intp]:
    """Count the flagged cells by their marked stage (rows) and their suggested one (columns)."""
    pairs = Counter(pair for field in fields for pair in zip(field.labels, field.stages, strict=True))
    return np.array([[pairs[marked, suggested] for suggested in STAGES] for marked in STAGES])


def _tally(field: ScoredField, healthy_top: float) -> Counter[str]:
    marks, infected, flagged = field.marks, field.infected, field.flagged
    scored, healthy = field.labels != DIFFICULT, field.labels == HEALTHY
    marks_cells = not marks.are_spots.any()
    marked = marks_cells * np.sum(marks.red & (marks.labels != DIFFICULT))
    matched = marks_cells * np.sum(infected | healthy)
    counts = {
        "marked": marked,
        "found": marks_cells * scored.sum(),
        "matched": matched,
        "twice matched": 2 * matched,
        "marked and found": marked + marks_cells * scored.sum(),
        "flagged": marks_cells * np.sum(flagged & scored),
        "infected": infected.sum() + field.missed,
        "infected found": infected.sum(),
        "infected caught": np.sum(infected & flagged),
        "infected ranked": np.sum(infected & (field.probabilities > healthy_top)),
        "rings": np.sum(marks.labels == "ring"),
        "rings caught": np.sum((field.labels == "ring") & flagged),
        "healthy": max(np.sum(marks.labels == HEALTHY), healthy.sum()),
        "healthy found": healthy.sum(),
        "healthy flagged": np.sum(healthy & flagged),
    }
    return Counter({name: int(count) for name, count in counts.items()})


def _marked_folder(request: EvaluationRequest) -> Path | None:
    return next((each for each in (request.data, request.data / request.split) if (each / MARKS_FILE).is_file()), None)


def _evaluate(request: EvaluationRequest) -> Evaluation:
    marks, options = read_marks(_marked_folder(request) or request.data), SmearOptions(model=request.name)
    photos = [ImageSource.from_path(path) for path in marks]
    results = request.run(lambda some: request.backend.diagnose(some, options).results, photos)
    return evaluate_fields(list(marks.values()), results)


EVALUATOR = Evaluator(lambda request: _marked_folder(request) is not None, _evaluate)
