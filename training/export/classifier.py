"""Writing a classifier, and its cell finder if it has one, as a bundle."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from curvelens.models.bundle.manifest import GraphFiles, Metric
from curvelens.models.bundle.runtime import Outputs, Session
from curvelens.models.nets.learned_kernel import KernelClasses
from curvelens.serving.malaria.fields.heatmaps import pad_field
from curvelens.serving.malaria.fields.scoring import score_cells
from curvelens.training.evaluation.classification import classification_figures
from curvelens.training.export import calibration
from curvelens.training.export.borrowing import find_loan, write_borrowing_encoder
from curvelens.training.export.bundle import (
    described_kernel,
    readable_kernel,
    seal,
    served_session,
    some_images,
    training_images,
    write_encoder,
    write_reference,
)
from curvelens.training.export.graph import check_parity, export_graph, run_all, save_halved
from curvelens.training.tasks.cells import CellTask
from curvelens.training.tasks.classify import ClassifyTask
from curvelens.training.tasks.finder import FinderTask

_MOST_ACCURACY_LOST = 0.002
_LEAST_AGREEMENT = 0.98
_MOST_CHECKED = 100  # Through a transformer, at a few images a second.


def write_classifier(trial: ClassifyTask, final: ClassifyTask, folder: Path) -> None:
    """`final` is `trial` itself, or its twin that has learned from the validation images too."""
    _calibrate(trial)
    final.net.temperature.copy_(trial.net.temperature)
    described, val = write_graphs(final, folder), trial.classes.val
    if final is trial and "backbone" not in described and not trial.recipe.model.frozen:
        probabilities = run_all(served_session(described["encoder"], folder), val.inputs)["probabilities"]
    else:
        probabilities = softmax(trial.logits(val.inputs) / trial.net.temperature.item(), axis=1)
    title = "validation images" if final is trial else "validation images, before they were learned from too"
    seal(
        folder, final.recipe, figures={title: _figures(trial, probabilities.argmax(axis=1), probabilities)}, **described
    )


def write_smear_reader(task: CellTask, finder: FinderTask, folder: Path) -> None:
    _calibrate(task)
    described = write_graphs(task, folder)
    session, (crops, infected) = served_session(described["encoder"], folder), task.field_cells
    outputs, (log_odds, familiarity) = run_all(session, task.classes.val.inputs), score_cells(session, crops)
    threshold = calibration.familiarity_threshold(np.concatenate([outputs["familiarity"], familiarity]))
    smear = calibration.smear_settings(_write_finder(finder, folder), log_odds, infected)
    seal_refusing(task, outputs, threshold, folder, smear=smear, **described)


def _calibrate(task: ClassifyTask) -> None:
    val = task.classes.val
    task.net.temperature.fill_(calibration.fit_temperature(task.logits(val.inputs)[:, : task.net.labels], val.labels))


def write_graphs(task: ClassifyTask, folder: Path) -> dict[str, Any]:
    """What the manifest says of them."""
    net, recipe, val = task.net.cpu().eval(), task.recipe, task.classes.val
    described = _described_space(task) | {"labels": task.classes.names}
    loan = find_loan(net.backbone, pretrained=recipe.model.pretrained)
    if not (loan or recipe.model.frozen):
        images, judge = training_images(task, recipe.seed), partial(harm_to_labels, val.labels)
        return described | {"encoder": write_encoder(net, net.output_names, images, val.inputs, judge, folder)}
    images = some_images(val.paths, recipe.model.input_size, _MOST_CHECKED)
    judge = partial(harm_to_labels, val.labels[:: -(-len(val) // _MOST_CHECKED)])
    if loan:
        files = write_borrowing_encoder(net, net.output_names, loan, images, judge, folder)
        return described | {"encoder": files, "backbone": loan.backbone}
    scales = some_images(task.classes.train.paths, recipe.model.input_size)
    return described | {"encoder": write_encoder(net, net.output_names, scales, images, judge, folder)}


def _described_space(task: ClassifyTask) -> dict[str, Any]:
    architecture, head = task.recipe.model, task.net.head
    if isinstance(head, KernelClasses):
        kernel = head.space.fixed_kernel
        points = kernel.points(task.vectors(task.classes.val.inputs))
        return described_kernel(readable_kernel(kernel, points), task.recipe.geometry)
    return {
        "space": architecture.space,
        "kernel": "cosine" if architecture.space == "sphere" or architecture.ranks_by_direction else "euclidean",
        "metric": "ip" if architecture.ranks_by_direction else "l2",
    }


def seal_refusing(task: ClassifyTask, outputs: Outputs, threshold: float, folder: Path, **described: Any) -> None:
    predicted = np.where(outputs["familiarity"] < threshold, -1, outputs["probabilities"].argmax(axis=1))
    figures = {"validation images": _figures(task, predicted, outputs["probabilities"])}
    seal(folder, task.recipe, familiarity_threshold=threshold, figures=figures, **described)


def _figures(
    task: ClassifyTask, predicted: NDArray[np.int64], probabilities: NDArray[np.float32]
) -> tuple[Metric, ...]:
    val = task.classes.val
    return classification_figures(task.classes.names, val.labels, predicted, probabilities, val.groups)


def harm_to_labels(labels: NDArray[np.int64], quantised: Outputs, plain: Outputs) -> str | None:
    quick, exact = (each["probabilities"].argmax(axis=1) for each in (quantised, plain))
    if (lost := np.mean(exact == labels) - np.mean(quick == labels)) > _MOST_ACCURACY_LOST:
        return f"it loses {100 * lost:.2f} points of accuracy"
    if (agreement := np.mean(quick == exact)) < _LEAST_AGREEMENT:
        return f"it agrees with the float graph on only {agreement:.1%} of the images"
    return None


def _write_finder(task: FinderTask, folder: Path) -> GraphFiles:
    fields = [pad_field(field.pixels) for field in (task.val_fields[0], task.val_fields[-1])]
    files = GraphFiles(float_graph="finder.onnx", reference="finder.reference.npz")
    save_halved(export_graph(task.model, fields[0], ["maps"], any_size=True), folder / files.float_graph)
    for field in fields:
        check_parity(task.model, Session(folder / files.float_graph), np.stack([field, field[::-1], field[:, ::-1]]))
    write_reference(files, folder, (64, 64))
    return files
