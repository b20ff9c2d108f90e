"""Compares a fine-tuned model with its parent, through the serving path, on the held-out images."""

import logging
from collections.abc import Callable
from itertools import batched

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import label_ranking_average_precision_score

from curvelens.models.bundle.folder import Bundle, amend_manifest
from curvelens.models.bundle.manifest import Metric
from curvelens.models.images.sources import ImageSource
from curvelens.serving.inference.model import Model
from curvelens.serving.inference.results import Classification
from curvelens.training.data.disk_array import stride
from curvelens.training.engine.predictions import Predictions
from curvelens.training.engine.warm_start import same_labels, with_own_limit

_MOST_IMAGES, _BATCH = 500, 32  # Few, since both models may be transformers that embed a few images a second.

logger = logging.getLogger(__name__)


def compare_with_parent(bundle: Bundle, parent: Bundle, held_out: Predictions, load: Callable[[Bundle], Model]) -> None:
    """Record both scores in the manifest, and warn if the parent wins. Does nothing if their labels differ."""
    if not same_labels(bundle.manifest.labels, parent):
        return
    if bundle.manifest.labels:
        name, measure = "accuracy", _accuracy
        kept = np.arange(len(held_out.truth))[stride(len(held_out.truth), _MOST_IMAGES)]
    else:  # Take whole classes, since each query needs other images of its class.
        name, measure = "mAP among themselves", _mean_average_precision
        kept = np.argsort(held_out.truth, kind="stable")[:_MOST_IMAGES]
    images = [ImageSource.from_path(held_out.paths[index]) for index in kept.tolist()]
    ours, theirs = (measure(load(each), images, held_out.truth[kept]) for each in (bundle, parent))
    data, card = f"{len(images)} held-out images", bundle.manifest.card
    if round(ours, 3) < round(theirs, 3):
        limit = f"does worse than {parent.name} on {data}: {name} {ours:.3f} against {theirs:.3f}."
        logger.warning("This model %s Keep to %s, unless it has learned from those images.", limit, parent.name)
        card = with_own_limit(card, limit)
    metrics = Metric(name=name, value=ours), Metric(name=f"the same of {parent.name}", value=theirs)
    amend_manifest(bundle.folder, figures={f"{data}, beside its parent": metrics}, card=card)


def _accuracy(model: Model, images: list[ImageSource], truth: NDArray[np.int64]) -> float:
    answers = (answer for batch in batched(images, _BATCH, strict=False) for answer in model.classifier.classify(batch))
    given = [each.label if isinstance(each, Classification) else None for each in answers]
    return float(np.mean([label == model.manifest.labels[own] for label, own in zip(given, truth, strict=True)]))


def _mean_average_precision(model: Model, images: list[ImageSource], truth: NDArray[np.int64]) -> float:
    vectors = np.array(
        [each for batch in batched(images, _BATCH, strict=False) for each in model.encoder.vectors(batch)]
    )
    others, shape = ~np.eye(len(truth), dtype=bool), (len(truth), len(truth) - 1)
    relevant, scores = (truth[:, None] == truth)[others], model.kernel.scores(vectors, vectors)[others]
    return float(label_ranking_average_precision_score(relevant.reshape(shape), scores.reshape(shape)))
