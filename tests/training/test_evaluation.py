import numpy as np
import pytest

from curvelens.serving.inference.results import Classification
from curvelens.serving.malaria.results import Cell, FieldReading
from curvelens.serving.results import Failure, Notice
from curvelens.training.data.examples import Example
from curvelens.training.engine.intervals import share
from curvelens.training.tasks.classify.evaluation import evaluate_classes
from curvelens.training.tasks.malaria.data.marks import Marks
from curvelens.training.tasks.malaria.evaluation import evaluate_fields

FAILURE = Failure(name="", error=Notice(code="", message=""))


def values(evaluation):
    return {figure.name: figure.value for figure in evaluation.figures}


def test_a_refused_image_counts_as_wrong():
    examples = [Example(None, label, "patient") for label in "AAABB"]
    results = [
        Classification(name="", label=label, probabilities={"a": p, "b": 1 - p})
        for label, p in (("a", 0.9), ("b", 0.1), (None, 0.9), ("b", 0.1))
    ]
    evaluation = evaluate_classes(("a", "b"), examples, [*results, FAILURE])
    expected = {"accuracy": 0.5, "sensitivity (a)": 1 / 3, "specificity (b)": 1, "calibration error": 0.15}
    assert values(evaluation) == pytest.approx(expected)
    assert evaluation.confusion["a"] == {"a": 1, "b": 1, "(refused)": 1}
    assert evaluation.unread == [FAILURE]


def test_errors_that_cluster_in_one_patient_widen_the_interval():
    (spread,), (clustered,) = share("", [90] * 10, [100] * 10), share("", [100] * 9 + [0], [100] * 10)
    assert spread.value == clustered.value
    assert clustered.high - clustered.low > 4 * (spread.high - spread.low) > 0


def test_fields_are_scored_on_marked_cells_and_a_refused_field_misses_its_own():
    labels = ["ring", "gametocyte", "uninfected", "uninfected", "difficult", "white cell"]
    marks = Marks(np.array([(100 * place, 0, 40) for place in range(6)], np.float32), np.array(labels))
    finds = {0: True, 200: True, 300: False, 400: True, 500: False}
    cells = [Cell(x=x, y=5, diameter=40, probability=0, flagged=f, infected=f) for x, f in finds.items()]
    figures = values(evaluate_fields([marks, marks], [FieldReading(name="", width=1, height=1, cells=cells), FAILURE]))
    assert (figures["cells found"], figures["finds that are marked cells"]) == (3 / 8, 3 / 4)
    assert (figures["infected cells caught"], figures["healthy cells flagged"]) == (1 / 4, 1 / 2)
