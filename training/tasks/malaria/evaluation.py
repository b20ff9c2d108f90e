"""How well a model reads marked fields."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from curvelens.models.images.sources import ImageSource
from curvelens.serving.malaria.results import Cell, FieldReading, SmearOptions
from curvelens.serving.results import Failure
from curvelens.training.engine.evaluation import Evaluation, EvaluationRequest, Evaluator
from curvelens.training.engine.intervals import share
from curvelens.training.tasks.malaria.data.marks import DIFFICULT, HEALTHY, MARKS_FILE, Marks, match, read_marks

Readings = Sequence[FieldReading | Failure]

_SHARES = {
    "cells found": ("matched", "marked"),
    "finds that are marked cells": ("matched", "found"),
    "finder F1": ("twice matched", "marked and found"),
    "infected cells caught": ("infected caught", "infected"),
    "rings caught": ("rings caught", "rings"),
    "healthy cells flagged": ("healthy flagged", "healthy found"),
    "all finds flagged": ("flagged", "found"),
}


def evaluate_fields(marks: Sequence[Marks], results: Readings) -> Evaluation:
    """An infected cell that was never found, even in a refused field, counts as missed."""
    tallies = [_tally(*pair) for pair in zip(marks, results, strict=True)]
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


def tally_fields(marks: Sequence[Marks], results: Readings) -> Counter[str]:
    """The counts behind the figures, over all the fields."""
    return sum((_tally(*pair) for pair in zip(marks, results, strict=True)), Counter[str]())


def misjudged(marks: Sequence[Marks], results: Readings) -> NDArray[np.bool_]:
    """For each marked red cell of each field, whether it is infected and not flagged, or healthy and flagged."""
    wrong = []
    for own, result in zip(marks, results, strict=True):
        _, flagged = _found_and_flagged(own, _cells(result))
        wrong.append(np.where(flagged, own.labels[own.red] == HEALTHY, own.infected[own.red]))
    return np.concatenate(wrong)


def _cells(result: FieldReading | Failure) -> Sequence[Cell]:
    return [] if isinstance(result, Failure) else result.cells


def _found_and_flagged(marks: Marks, cells: Sequence[Cell]) -> NDArray[np.bool_]:
    """Two rows, with a column for each marked red cell."""
    circles = np.array([(cell.x, cell.y, cell.diameter) for cell in cells], np.float32).reshape(-1, 3)
    finds, places = match(circles, marks.circles[marks.red])
    outcomes = np.zeros((2, marks.red.sum()), bool)
    outcomes[0, places], outcomes[1, places] = True, [cells[find].flagged for find in finds]
    return outcomes


def _tally(marks: Marks, result: FieldReading | Failure) -> Counter[str]:
    labels, infected = marks.labels[marks.red], marks.infected[marks.red]
    found, flagged = _found_and_flagged(marks, cells := _cells(result))
    scored, healthy, rings = labels != DIFFICULT, labels == HEALTHY, labels == "ring"
    matched, all_found = np.sum(found & scored), len(cells) - np.sum(found & ~scored)
    counts = {
        "marked": scored.sum(),
        "found": all_found,
        "matched": matched,
        "twice matched": 2 * matched,
        "marked and found": scored.sum() + all_found,
        "flagged": sum(cell.flagged for cell in cells) - np.sum(flagged & ~scored),
        "unmarked flagged": sum(cell.flagged for cell in cells) - flagged.sum(),
        "infected": infected.sum(),
        "infected found": np.sum(infected & found),
        "infected caught": np.sum(infected & flagged),
        "rings": rings.sum(),
        "rings caught": np.sum(rings & flagged),
        "healthy": healthy.sum(),
        "healthy found": np.sum(healthy & found),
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
