"""Evaluates a classifier: accuracy, sensitivity, specificity, calibration error and the confusion matrix."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.manifest import Metric
from curvelens.models.errors import DataError
from curvelens.models.images.sources import ImageSource, find_images
from curvelens.serving.inference.results import Classification, ModelInfo
from curvelens.serving.results import Failure
from curvelens.training.data.examples import Example
from curvelens.training.data.folders import given_parts, read_classes, unused_notes
from curvelens.training.engine.evaluation import Evaluation, EvaluationRequest, Evaluator
from curvelens.training.engine.intervals import bootstrap, share

REFUSED = "(refused)"
_CONFIDENCE_BINS = 15  # The customary number for the expected calibration error.


def true_labels(labels: Sequence[str], examples: Sequence[Example]) -> NDArray[np.int64]:
    """Return the index of each example's label among the model's labels, ignoring letter case."""
    indices = {label.casefold(): index for index, label in enumerate(labels)}
    exact = {label: index for index, label in enumerate(labels)}
    if unknown := {example.label for example in examples if example.label.casefold() not in indices}:
        raise DataError(f"The folder {min(unknown)} is none of the model's labels: {', '.join(labels)}.")
    return np.array([exact.get(example.label, indices[example.label.casefold()]) for example in examples], np.int64)


def evaluate_classes(
    labels: Sequence[str], examples: Sequence[Example], results: Sequence[Classification | Failure]
) -> Evaluation:
    """Score the results. A rejected image counts as wrong, and an unreadable one is listed and left out."""
    read = [
        (example, result)
        for example, result in zip(examples, results, strict=True)
        if isinstance(result, Classification)
    ]
    if not read:
        raise DataError("None of the images could be read.")
    truth = true_labels(labels, [example for example, _ in read])
    predicted = np.array([-1 if result.label is None else labels.index(result.label) for _, result in read])
    probabilities = np.array([list(result.probabilities.values()) for _, result in read], np.float32)
    groups = np.array([example.group for example, _ in read])
    confusion = np.zeros((len(labels), len(labels) + 1), int)
    np.add.at(confusion, (truth, predicted), 1)
    return Evaluation(
        images=len(read),
        groups=len(set(groups)),
        figures=classification_metrics(labels, truth, predicted, probabilities, groups),
        confusion={
            label: dict(zip((*labels, REFUSED), row, strict=True))
            for label, row in zip(labels, confusion.tolist(), strict=True)
        },
        unread=[result for result in results if isinstance(result, Failure)],
    )


def classification_metrics(
    labels: Sequence[str],
    truth: NDArray[np.int64],
    predicted: NDArray[np.int64],
    probabilities: NDArray[np.float32],
    groups: NDArray[np.str_] | NDArray[np.int64],
) -> tuple[Metric, ...]:
    """Return the metrics. With two labels the first is the positive class. -1 predicts a rejection."""
    _, group = np.unique(groups, return_inverse=True)
    right = predicted == truth

    def recall(name: str, chosen: NDArray[np.bool_]) -> list[Metric]:
        return share(name, np.bincount(group, right & chosen), np.bincount(group, chosen))

    metrics = recall("accuracy", np.ones_like(right))
    if len(labels) == 2:
        metrics += recall(f"sensitivity ({labels[0]})", truth == 0)
        metrics += recall(f"specificity ({labels[1]})", truth == 1)
    return *metrics, _calibration_error(probabilities, truth, group)


def _calibration_error(probabilities: NDArray[np.float32], truth: NDArray[np.int64], group: NDArray[np.intp]) -> Metric:
    """Return the expected calibration error: the mean gap of confidence and accuracy over equal-width bins."""
    confidence = probabilities.max(axis=1)
    bins = np.minimum((confidence * _CONFIDENCE_BINS).astype(int), _CONFIDENCE_BINS - 1)
    gaps = np.zeros((group.max() + 1, _CONFIDENCE_BINS))
    np.add.at(gaps, (group, bins), confidence - (probabilities.argmax(axis=1) == truth))
    totals = np.column_stack([gaps, np.bincount(group)])
    return bootstrap("calibration error", totals, lambda sums: float(np.abs(sums[:-1]).sum() / sums[-1]))


def _examples_to_score(request: EvaluationRequest) -> list[Example]:
    """Return the requested part, or all the examples if the data has no split."""
    data, model, part, group_pattern = request.data, request.model, request.split, request.group_pattern
    try:
        pattern = re.compile(group_pattern) if group_pattern else _training_pattern(model, data)
    except re.error as error:
        raise DataError(f"The group pattern {group_pattern} is no regular expression: {error}.") from error
    parts = given_parts(data, pattern, request.splits) or {part: read_classes(data, pattern)}
    if part not in parts:
        raise DataError(f"{data} has no {part} part. Choose one of {', '.join(parts)} with --split.")
    true_labels(model.labels, parts[part])  # Fail on an unknown label before the slow inference.
    return parts[part]


def _training_pattern(model: ModelInfo, data: Path) -> re.Pattern[str] | None:
    """Return the group pattern that the model was trained with, if it matches any of these files."""
    pattern = model.recipe.get("data", {}).get("group_pattern")
    if pattern and any(re.search(pattern, path.name) for path in find_images([data])):
        return re.compile(pattern)
    return None


def _evaluate(request: EvaluationRequest) -> Evaluation:
    examples = _examples_to_score(request)
    images = [ImageSource.from_path(example.path) for example in examples]
    results = request.run(partial(request.backend.classify, request.name), images)
    evaluation = evaluate_classes(request.model.labels, examples, results)
    return evaluation.model_copy(update={"notes": unused_notes(request.data)})


EVALUATOR = Evaluator(lambda request: bool(request.model.labels), _evaluate)
