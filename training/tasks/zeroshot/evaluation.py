"""Evaluates generalised zero-shot accuracy, and balances seen against unseen classes by calibrated stacking."""

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.manifest import Metric
from curvelens.models.errors import DataError
from curvelens.models.geometry.arrays import unit
from curvelens.serving.inference.results import Embedding
from curvelens.serving.results import Failure
from curvelens.training.engine.evaluation import Evaluation, EvaluationRequest, Evaluator, embed_files
from curvelens.training.engine.intervals import BOOTSTRAP_DRAWS
from curvelens.training.tasks.zeroshot.data import read_zero_shot

Logits = NDArray[np.floating]
Labels = NDArray[np.int64]
ClassMask = NDArray[np.bool_]

_BIASES_TRIED = 81  # Quantiles of the margin between the two kinds of class. A judgement.


def balancing_bias(logits: Logits, truth: Labels, favoured: ClassMask) -> tuple[float, float]:
    """Find the bias on the `favoured` classes' logits with the best harmonic mean of their accuracy and the rest's.

    Return that bias, and that mean.
    """
    ours, others = (np.where(favoured == kind, logits, -np.inf) for kind in (True, False))
    margins = others.max(axis=1) - ours.max(axis=1)

    def mean_with(bias: float) -> float:
        answers = np.where(bias > margins, ours.argmax(axis=1), others.argmax(axis=1))
        accuracies, mask = _class_accuracies(answers, truth, favoured)
        return _harmonic(accuracies[mask].mean(), accuracies[~mask].mean())

    best = max(np.quantile(margins, np.linspace(0, 1, _BIASES_TRIED)).tolist(), key=mean_with)
    return best, mean_with(best)


def zero_shot_metrics(logits: Logits, truth: Labels, seen: ClassMask, seen_bias: float) -> tuple[Metric, ...]:
    """Return seen and unseen per-class accuracy and their harmonic mean, with a bootstrap over classes."""
    accuracies, mask = _class_accuracies((logits + seen_bias * seen).argmax(axis=1), truth, seen)
    alone = _class_accuracies(np.where(seen, -np.inf, logits).argmax(axis=1), truth, seen)[0]
    rng, groups = np.random.default_rng(0), (accuracies[mask], accuracies[~mask], alone[~mask])
    means = [np.append(each.mean(), rng.choice(each, (BOOTSTRAP_DRAWS, len(each))).mean(axis=1)) for each in groups]
    harmonic = np.array(list(map(_harmonic, means[0], means[1], strict=True)))
    named = {"harmonic mean": harmonic, "seen": means[0], "unseen": means[1], "unseen, among unseen alone": means[2]}
    return tuple(
        Metric(name=name, value=each[0], low=np.percentile(each[1:], 2.5), high=np.percentile(each[1:], 97.5))
        for name, each in named.items()
    )


def _class_accuracies(answers: Labels, truth: Labels, mask: ClassMask) -> tuple[NDArray[np.float64], ClassMask]:
    present, own = np.unique(truth, return_inverse=True)
    return np.bincount(own, answers == truth) / np.bincount(own), mask[present]


def _harmonic(one: float, other: float) -> float:
    return float(2 * one * other / (one + other)) if one + other else 0.0


def _evaluate(request: EvaluationRequest) -> Evaluation:
    """Score the test part, with every class represented by its attributes alone."""
    model, data = request.model, request.data
    source, kernel = read_zero_shot(data, request.splits), model.build_kernel()
    assert model.attributes
    seen = np.isin(source.class_names, model.attributes.seen)
    if (seen & ~source.seen).any():
        raise DataError(f"The model {model.name} was trained on a class that {data} counts as unseen.")
    samples, truth, unread = source.samples[source.in_test], source.classes[source.in_test], list[Failure]()
    if source.has_images:
        embeddings, readable, unread = embed_files(samples.tolist(), request.embed)
        points, truth = kernel.restore(embeddings), truth[readable]
    elif model.reads_images:
        raise DataError(f"The model {model.name} was trained on images, and cannot read another backbone's features.")
    else:
        points = kernel.points(unit(samples))
    rows = [dict(zip(source.attribute_names, row, strict=True)) for row in source.attributes.tolist()]
    results = request.backend.embed_attributes(request.name, rows).results
    embedded = [each.embedding for each in results if isinstance(each, Embedding)]
    prototypes = kernel.restore(np.array(embedded, np.float32))
    metrics = zero_shot_metrics(kernel.logits(points, prototypes), truth, seen, model.attributes.seen_bias)
    return Evaluation(images=len(truth), groups=len(np.unique(truth)), figures=metrics, unread=unread)


EVALUATOR = Evaluator(lambda request: request.model.attributes is not None, _evaluate)
