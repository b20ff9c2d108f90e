"""Accuracy on two kinds of class at once, and the bias that balances them."""

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.manifest import Metric
from curvelens.models.errors import DataError
from curvelens.models.geometry.arrays import unit
from curvelens.serving.inference.results import Embedding
from curvelens.serving.results import Failure
from curvelens.training.engine.evaluation import Evaluation, EvaluationRequest, Evaluator, embed_files
from curvelens.training.tasks.zeroshot.data import read_zero_shot

Logits = NDArray[np.floating]
Labels = NDArray[np.int64]
Kinds = NDArray[np.bool_]

_BIASES_TRIED, _DRAWS = 81, 1000


def balancing_bias(logits: Logits, truth: Labels, favoured: Kinds) -> tuple[float, float]:
    """What to add to the `favoured` classes for the best harmonic mean, and that mean."""
    ours, others = (np.where(favoured == kind, logits, -np.inf) for kind in (True, False))
    leads = others.max(axis=1) - ours.max(axis=1)

    def mean_with(bias: float) -> float:
        accuracies, kinds = _by_class(
            np.where(bias > leads, ours.argmax(axis=1), others.argmax(axis=1)), truth, favoured
        )
        return _harmonic(accuracies[kinds].mean(), accuracies[~kinds].mean())

    best = max(np.quantile(leads, np.linspace(0, 1, _BIASES_TRIED)).tolist(), key=mean_with)
    return best, mean_with(best)


def zero_shot_figures(logits: Logits, truth: Labels, seen: Kinds, seen_bias: float) -> tuple[Metric, ...]:
    """Each is a mean over classes, and its interval resamples them."""
    accuracies, kinds = _by_class((logits + seen_bias * seen).argmax(axis=1), truth, seen)
    alone = _by_class(np.where(seen, -np.inf, logits).argmax(axis=1), truth, seen)[0]
    rng, groups = np.random.default_rng(0), (accuracies[kinds], accuracies[~kinds], alone[~kinds])
    means = [np.append(each.mean(), rng.choice(each, (_DRAWS, len(each))).mean(axis=1)) for each in groups]
    harmonic = np.array(list(map(_harmonic, means[0], means[1], strict=True)))
    named = {"harmonic mean": harmonic, "seen": means[0], "unseen": means[1], "unseen, among unseen alone": means[2]}
    return tuple(
        Metric(name=name, value=each[0], low=np.percentile(each[1:], 2.5), high=np.percentile(each[1:], 97.5))
        for name, each in named.items()
    )


def _by_class(answers: Labels, truth: Labels, kinds: Kinds) -> tuple[NDArray[np.float64], Kinds]:
    present, own = np.unique(truth, return_inverse=True)
    return np.bincount(own, answers == truth) / np.bincount(own), kinds[present]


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
    prototypes = kernel.restore(
        np.array([each.embedding for each in results if isinstance(each, Embedding)], np.float32)
    )
    figures = zero_shot_figures(kernel.logits(points, prototypes), truth, seen, model.attributes.seen_bias)
    return Evaluation(images=len(truth), groups=len(np.unique(truth)), figures=figures, unread=unread)


EVALUATOR = Evaluator(lambda request: request.model.attributes is not None, _evaluate)
