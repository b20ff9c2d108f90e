"""Exports a classifier as a bundle, with probabilities that are calibrated by temperature scaling."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from curvelens.models.bundle.manifest import Metric
from curvelens.models.bundle.runtime import Outputs
from curvelens.models.losses.learned_kernel import LearnedKernelHead
from curvelens.training.data.disk_array import stride
from curvelens.training.engine.export.bundle import (
    augmented_images,
    finish_bundle,
    rescale_kernel,
    sample_images,
    served_session,
    write_encoder,
)
from curvelens.training.engine.export.external_weights import find_external_weights, write_with_external_weights
from curvelens.training.engine.export.graph import run_all
from curvelens.training.tasks.classify.evaluation import classification_metrics
from curvelens.training.tasks.classify.training import ClassifierTraining

_MAX_ACCURACY_LOST, _MIN_AGREEMENT = 0.002, 0.98  # Of the int8 graph against the float graph. Judgements.
_MOST_CHECKED = 100  # Few, since a transformer embeds only a few images a second.


def write_classifier(trial: ClassifierTraining, final: ClassifierTraining, folder: Path) -> None:
    """Write `final`, calibrated and scored on `trial`. They differ if `final` also trained on validation images."""
    calibrate_temperature(trial)
    final.net.temperature.copy_(trial.net.temperature)
    fields, val = write_graphs(final, folder), trial.classes.val
    if final is trial and "backbone" not in fields and not trial.recipe.model.frozen:
        probabilities = run_all(served_session(fields["encoder"], folder), val.inputs)["probabilities"]
    else:
        probabilities = softmax(trial.logits(val.inputs) / trial.net.temperature.item(), axis=1)
    title = "validation images" if final is trial else "validation images, before they were learned from too"
    metrics = validation_metrics(trial, probabilities.argmax(axis=1), probabilities)
    finish_bundle(folder, final.recipe, figures={title: metrics}, **fields)


def calibrate_temperature(training: ClassifierTraining) -> None:
    val = training.classes.val
    training.net.temperature.fill_(fit_temperature(training.logits(val.inputs)[:, : training.net.labels], val.labels))


def write_graphs(training: ClassifierTraining, folder: Path) -> dict[str, Any]:
    """Write the encoder's graphs, and return the arguments of `finish_bundle` that describe them."""
    net, recipe, val = training.net.cpu().eval(), training.recipe, training.classes.val
    fields = _space_fields(training) | {"labels": training.classes.names}
    external = find_external_weights(net.backbone, pretrained=recipe.model.pretrained)
    if not (external or recipe.model.frozen):
        images, check = augmented_images(training, recipe.seed), partial(check_int8_accuracy, val.labels)
        return fields | {"encoder": write_encoder(net, net.output_names, images, val.inputs, check, folder)}
    images = sample_images(val.paths, recipe.model.input_size, _MOST_CHECKED)
    check = partial(check_int8_accuracy, val.labels[stride(len(val), _MOST_CHECKED)])
    if external:
        files = write_with_external_weights(net, net.output_names, external, images, check, folder)
        return fields | {"encoder": files, "backbone": external.backbone}
    calibration = sample_images(training.classes.train.paths, recipe.model.input_size)
    return fields | {"encoder": write_encoder(net, net.output_names, calibration, images, check, folder)}


def _space_fields(training: ClassifierTraining) -> dict[str, Any]:
    architecture, head = training.recipe.model, training.net.head
    if isinstance(head, LearnedKernelHead):
        kernel = head.space.fixed_kernel
        points = kernel.points(training.vectors(training.classes.val.inputs))
        return {"trained_kernel": rescale_kernel(kernel, points)}
    return {
        "space": architecture.space,
        "kernel": "cosine" if architecture.space == "sphere" or architecture.ranks_by_direction else "euclidean",
        "metric": "ip" if architecture.ranks_by_direction else "l2",
    }


def validation_metrics(
    training: ClassifierTraining, predicted: NDArray[np.int64], probabilities: NDArray[np.float32]
) -> tuple[Metric, ...]:
    val = training.classes.val
    return classification_metrics(training.classes.names, val.labels, predicted, probabilities, val.groups)


def check_int8_accuracy(labels: NDArray[np.int64], quantised: Outputs, plain: Outputs) -> str | None:
    int8_labels, float_labels = (each["probabilities"].argmax(axis=1) for each in (quantised, plain))
    if (lost := np.mean(float_labels == labels) - np.mean(int8_labels == labels)) > _MAX_ACCURACY_LOST:
        return f"it loses {100 * lost:.2f} points of accuracy"
    if (agreement := np.mean(int8_labels == float_labels)) < _MIN_AGREEMENT:
        return f"it agrees with the float graph on only {agreement:.1%} of the images"
    return None


def fit_temperature(logits: NDArray[np.float32], labels: NDArray[np.int64]) -> float:
    """Return the temperature that minimises the negative log-likelihood (temperature scaling).

    Labels are smoothed by 1/(n + 2), or a small set with no error would drive every probability to 1.
    """
    smoothing = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        log_p = log_softmax(logits / np.exp(log_temperature), axis=1)
        return -float((1 - smoothing) * log_p[np.arange(len(labels)), labels].mean() + smoothing * log_p.mean())

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 3), method="bounded").x))
