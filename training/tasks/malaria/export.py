"""Writes a cell classifier and its cell detector as one bundle."""

from pathlib import Path
from typing import Any

import numpy as np

from curvelens.models.bundle.manifest import GraphFiles
from curvelens.models.bundle.runtime import Outputs, Session
from curvelens.serving.malaria.fields.heatmaps import pad_field
from curvelens.serving.malaria.fields.scoring import score_cells
from curvelens.training.engine.export.bundle import finish_bundle, served_session, write_reference
from curvelens.training.engine.export.graph import check_parity, export_graph, run_all, save_halved
from curvelens.training.tasks.classify.export import calibrate_temperature, validation_metrics, write_graphs
from curvelens.training.tasks.classify.training import ClassifierTraining
from curvelens.training.tasks.malaria import calibration
from curvelens.training.tasks.malaria.cells import CellTraining
from curvelens.training.tasks.malaria.finder import FinderTraining


def write_smear_reader(training: CellTraining, finder: FinderTraining, folder: Path) -> None:
    calibrate_temperature(training)
    described = write_graphs(training, folder)
    session, (crops, infected) = served_session(described["encoder"], folder), training.field_cells
    outputs, (log_odds, familiarity) = run_all(session, training.classes.val.inputs), score_cells(session, crops)
    threshold = calibration.familiarity_threshold(np.concatenate([outputs["familiarity"], familiarity]))
    smear = calibration.smear_settings(_write_finder(finder, folder), log_odds, infected)
    write_rejecting_manifest(training, outputs, threshold, folder, smear=smear, **described)


def write_rejecting_manifest(
    training: ClassifierTraining, outputs: Outputs, threshold: float, folder: Path, **described: Any
) -> None:
    predicted = np.where(outputs["familiarity"] < threshold, -1, outputs["probabilities"].argmax(axis=1))
    figures = {"validation images": validation_metrics(training, predicted, outputs["probabilities"])}
    finish_bundle(folder, training.recipe, familiarity_threshold=threshold, figures=figures, **described)


def _write_finder(training: FinderTraining, folder: Path) -> GraphFiles:
    fields = [pad_field(field.pixels) for field in (training.val_fields[0], training.val_fields[-1])]
    files = GraphFiles(float_graph="finder.onnx", reference="finder.reference.npz")
    save_halved(export_graph(training.model, fields[0], ["maps"], any_size=True), folder / files.float_graph)
    for field in fields:
        check_parity(
            training.model, Session(folder / files.float_graph), np.stack([field, field[::-1], field[:, ::-1]])
        )
    write_reference(files, folder, (64, 64))
    return files
