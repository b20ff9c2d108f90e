"""Writes a model that reads smears: its single-cell encoder, and the three networks that read fields."""

import logging
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from curvelens.models.bundle.folder import Bundle, amend_manifest
from curvelens.models.bundle.manifest import GraphFiles, Role
from curvelens.models.bundle.runtime import Outputs, Session
from curvelens.serving.malaria.fields.cascade import infection_logits
from curvelens.serving.malaria.fields.heatmaps import CELL_DIAMETER, pad_field
from curvelens.serving.malaria.fields.stain import DIAMETER
from curvelens.training.engine.export.bundle import finish_bundle, served_session, write_encoder, write_reference
from curvelens.training.engine.export.graph import check_parity, export_graph, run_all, save_halved
from curvelens.training.engine.warm_start import with_own_limit
from curvelens.training.tasks.classify.export import calibrate_temperature, validation_metrics, write_graphs
from curvelens.training.tasks.classify.training import ClassifierTraining
from curvelens.training.tasks.malaria.calibration import calibrated
from curvelens.training.tasks.malaria.cells import CellTraining
from curvelens.training.tasks.malaria.detector import DetectorTraining
from curvelens.training.tasks.malaria.field_networks import FieldNetworks
from curvelens.training.tasks.malaria.scorer import ScorerTraining
from curvelens.training.tasks.malaria.settings import MalariaRecipe

_CELLS_REFUSED = 0.001
_CHECKED_CROPS = 256
_MOST_DRIFT = 0.25  # In log odds, on average. A tenth of the distance from a healthy cell to the flag.

logger = logging.getLogger(__name__)


def write_smear_reader(
    recipe: MalariaRecipe, encoder: CellTraining | Bundle, fields: FieldNetworks, folder: Path
) -> None:
    """`encoder` is either trained in this run, or another model whose single-cell encoder is kept."""
    graphs: dict[Role, GraphFiles] = {
        "field_screen": _write_scorer(fields.screen, "screen", folder),
        "field_classifier": _write_scorer(fields.classifier, "classifier", folder),
    }
    screen, classifier = (served_session(files, folder) for files in graphs.values())
    smear = calibrated(
        screen, classifier, _write_detector(fields.detector, folder), fields.val_fields(), recipe.smear.calibration
    )
    if isinstance(encoder, Bundle):
        kept = encoder.manifest.model_dump(include={"space", "kernel", "metric", "labels", "familiarity_threshold"})
        files = _copy(encoder, encoder.manifest.encoder, folder)
        finish_bundle(folder, recipe, encoder=files, smear=smear, graphs=graphs, **kept)
        return
    calibrate_temperature(encoder)
    described = write_graphs(encoder, folder)
    session = served_session(described["encoder"], folder)
    outputs = run_all(session, encoder.classes.val.inputs)
    cells = np.concatenate([outputs["familiarity"], run_all(session, encoder.field_cells[0])["familiarity"]])
    threshold = float(np.clip(np.quantile(cells, _CELLS_REFUSED), 0.2, 0.9))  # As strict as keeps nearly every cell.
    _finish(encoder, outputs, threshold, folder, smear=smear, graphs=graphs, **described)


def write_fine_tuned(training: ClassifierTraining, parent: Bundle, folder: Path) -> None:
    """Corrected cells are no fair sample of a slide, so the parent's own graphs and rates go on reading fields."""
    its, described = parent.manifest, write_graphs(training, folder)
    assert its.smear
    _copy(parent, its.smear.finder, folder)
    graphs: dict[Role, GraphFiles] = {role: _copy(parent, files, folder) for role, files in its.graphs.items()}
    graphs = graphs or {"field_encoder": _copy(parent, its.encoder, folder, prefix="field-")}
    outputs = run_all(served_session(described["encoder"], folder), training.classes.val.inputs)
    _finish(training, outputs, its.familiarity_threshold or 0, folder, smear=its.smear, graphs=graphs, **described)
    limit = f"is tuned for single cells, and reads fields exactly as {parent.name} does. To adapt that, fit a lab."
    logger.warning("This model %s", limit)
    amend_manifest(folder, figures={}, card=with_own_limit(training.recipe.card, limit))


def _finish(training: ClassifierTraining, outputs: Outputs, threshold: float, folder: Path, **described: Any) -> None:
    predicted = np.where(outputs["familiarity"] < threshold, -1, outputs["probabilities"].argmax(axis=1))
    figures = {"validation images": validation_metrics(training, predicted, outputs["probabilities"])}
    finish_bundle(folder, training.recipe, familiarity_threshold=threshold, figures=figures, **described)


def _write_scorer(training: ScorerTraining, name: str, folder: Path) -> GraphFiles:
    val, rng = training.val(), np.random.default_rng(0)
    halves = [rng.permutation(np.flatnonzero(each))[: _CHECKED_CROPS // 2] for each in (val.infected, ~val.infected)]
    crops = val.pixels[rng.permutation(np.concatenate(halves))]
    return write_encoder(training.model, ["logits", "embedding"], crops, crops, _check_int8, folder, name=name)


def _check_int8(quantised: Outputs, plain: Outputs) -> str | None:
    drift = np.abs(infection_logits(quantised["logits"]) - infection_logits(plain["logits"])).mean()
    return f"its log odds are off by {drift:.2f} on average" if drift > _MOST_DRIFT else None


def _write_detector(training: DetectorTraining, folder: Path) -> GraphFiles:
    views = [pad_field(training.val_fields[at].scaled(CELL_DIAMETER / DIAMETER).pixels) for at in (0, -1)]
    files = GraphFiles(float_graph="finder.onnx", reference="finder.reference.npz")
    save_halved(export_graph(training.model, views[0], ["maps"], any_size=True), folder / files.float_graph)
    for view in views:
        check_parity(training.model, Session(folder / files.float_graph), np.stack([view, view[::-1], view[:, ::-1]]))
    write_reference(files, folder, (64, 64))
    return files


def _copy(parent: Bundle, files: GraphFiles | None, folder: Path, prefix: str = "") -> GraphFiles:
    assert files
    for _, name in files:
        if name:
            shutil.copyfile(parent.path(name), folder / (prefix + name))
    return GraphFiles(**{key: prefix + name for key, name in files if name})
