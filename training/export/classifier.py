"""Writing a classifier, and its cell finder if it has one, as a bundle."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.manifest import GraphFiles
from curvelens.models.bundle.runtime import Outputs, Session
from curvelens.models.geometry.cell_maps import pad_field
from curvelens.serving.smears.scoring import score_cells
from curvelens.training.evaluation.classification import classification_figures
from curvelens.training.export import calibration
from curvelens.training.export.bundle import seal, served_session, training_images, write_encoder, write_reference
from curvelens.training.export.graph import check_parity, export_graph, run_all, save_halved
from curvelens.training.tasks.cells import CellTask
from curvelens.training.tasks.classify import ClassifyTask
from curvelens.training.tasks.finder import FinderTask

_MOST_ACCURACY_LOST = 0.002
_LEAST_AGREEMENT = 0.98


def write_classifier(task: ClassifyTask, finder: FinderTask | None, folder: Path) -> None:
    model, architecture, val = task.model, task.recipe.model, task.classes.val
    model.temperature.fill_(calibration.fit_temperature(task.logits(val.pixels)[:, : model.labels], val.labels))
    judge = partial(harm_to_labels, val.labels)
    encoder = write_encoder(
        model, model.output_names, training_images(task, task.recipe.seed), val.pixels, judge, folder
    )
    session = served_session(encoder, folder)
    outputs = run_all(session, val.pixels)
    predicted = outputs["probabilities"].argmax(axis=1)
    threshold = smear = None
    if isinstance(task, CellTask) and finder:
        crops, infected = task.field_cells
        log_odds, familiarity = score_cells(session, crops)
        threshold = calibration.familiarity_threshold(np.concatenate([outputs["familiarity"], familiarity]))
        smear = calibration.smear_settings(_write_finder(finder, folder), log_odds, infected)
        predicted[outputs["familiarity"] < threshold] = -1

    figures = classification_figures(task.classes.names, val.labels, predicted, outputs["probabilities"], val.groups)
    seal(
        folder,
        task.recipe,
        space=architecture.space,
        kernel="cosine" if architecture.space == "sphere" or architecture.ranks_by_direction else "euclidean",
        metric="ip" if architecture.ranks_by_direction else "l2",
        labels=task.classes.names,
        encoder=encoder,
        familiarity_threshold=threshold,
        smear=smear,
        figures={"validation images": figures},
    )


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
