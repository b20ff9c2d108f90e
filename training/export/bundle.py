"""Writing a trained model as a bundle."""

import logging
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from curvelens.models.bundle.folder import Bundle, file_hash, staged, write_manifest
from curvelens.models.bundle.manifest import GraphFiles, Manifest
from curvelens.models.bundle.runtime import Session
from curvelens.models.geometry.cell_maps import pad_field
from curvelens.models.images.decode import Pixels
from curvelens.serving.smears.scoring import score_cells
from curvelens.training.evaluation.classification import classification_figures
from curvelens.training.export import calibration, int8
from curvelens.training.export.graph import check_parity, export_graph, run_all, save_halved
from curvelens.training.tasks.cells import CellTask
from curvelens.training.tasks.classify import ClassifyTask
from curvelens.training.tasks.finder import FinderTask

_CALIBRATION_IMAGES = 512

logger = logging.getLogger(__name__)


def write_bundle(task: ClassifyTask, finder: FinderTask | None, folder: Path, *, overwrite: bool) -> Bundle:
    architecture, val = task.recipe.model, task.classes.val
    with staged(folder, overwrite=overwrite) as draft:
        encoder = _write_encoder(task, draft)
        session = Session(draft / (encoder.int8_graph or encoder.float_graph))
        outputs = run_all(session, val.pixels)
        predicted = outputs["probabilities"].argmax(axis=1)
        threshold = smear = None
        if isinstance(task, CellTask) and finder:
            crops, infected = task.field_cells
            log_odds, familiarity = score_cells(session, crops)
            threshold = calibration.familiarity_threshold(np.concatenate([outputs["familiarity"], familiarity]))
            smear = calibration.smear_settings(_write_finder(finder, draft), log_odds, infected)
            predicted[outputs["familiarity"] < threshold] = -1

        figures = classification_figures(
            task.classes.names, val.labels, predicted, outputs["probabilities"], val.groups
        )
        manifest = Manifest(
            input_size=architecture.input_size,
            space=architecture.space,
            kernel="cosine" if architecture.space == "sphere" or architecture.ranks_by_direction else "euclidean",
            metric="ip" if architecture.ranks_by_direction else "l2",
            labels=task.classes.names,
            encoder=encoder,
            familiarity_threshold=threshold,
            smear=smear,
            card=task.recipe.card,
            figures={"validation images": figures},
            recipe=task.recipe.model_dump(mode="json", exclude={"card": True, "data": {"splits"}}, exclude_none=True),
            files={path.name: file_hash(path) for path in sorted(draft.iterdir())},
        )
        write_manifest(draft, manifest)
    return Bundle.open(folder)


def _write_encoder(task: ClassifyTask, folder: Path) -> GraphFiles:
    model, val = task.model.cpu().eval(), task.classes.val
    model.temperature.fill_(calibration.fit_temperature(task.logits(val.pixels)[:, : model.labels], val.labels))
    rng = np.random.default_rng(task.recipe.seed)
    # Augmented training images, whose activations reach as far as any that serving will meet.
    images = task.batch(rng.permutation(task.epoch_size)[:_CALIBRATION_IMAGES], rng)[0]
    graph = export_graph(model, images[0], model.output_names)
    files = GraphFiles(float_graph="encoder.onnx", int8_graph="encoder.int8.onnx", reference="encoder.reference.npz")
    save_halved(graph, folder / files.float_graph)
    plain = Session(folder / files.float_graph)
    check_parity(model, plain, val.pixels[rng.permutation(len(val))[:32]])

    int8.quantise(graph, images, quantised := folder / str(files.int8_graph))
    if reason := int8.reason_to_drop(quantised, plain, val.pixels, val.labels):
        logger.warning("The bundle has no int8 graph, because %s.", reason)
        quantised.unlink()
        files = files.model_copy(update={"int8_graph": None})
    _write_reference(files, folder, task.recipe.model.input_size)
    return files


def _write_finder(task: FinderTask, folder: Path) -> GraphFiles:
    model = task.model.cpu().eval()
    fields = [pad_field(field.pixels) for field in (task.val_fields[0], task.val_fields[-1])]
    files = GraphFiles(float_graph="finder.onnx", reference="finder.reference.npz")
    save_halved(export_graph(model, fields[0], ["maps"], any_size=True), folder / files.float_graph)
    for field in fields:
        check_parity(model, Session(folder / files.float_graph), np.stack([field, field[::-1], field[:, ::-1]]))
    _write_reference(files, folder, (64, 64))
    return files


def _write_reference(files: GraphFiles, folder: Path, size: tuple[int, int]) -> None:
    pixels = _coloured_clouds(size)
    arrays: dict[str, Any] = {"pixels": pixels}
    for precision, graph in (("float", files.float_graph), ("int8", files.int8_graph)):
        if graph:
            arrays |= {f"{precision}.{name}": output for name, output in Session(folder / graph).run(pixels).items()}
    np.savez_compressed(folder / files.reference, **arrays)


def _coloured_clouds(size: tuple[int, int]) -> Pixels:
    """Drawn, so that no training image leaves with the bundle."""
    coarse = np.random.default_rng(0).integers(60, 256, (2, 6, 6, 3), dtype=np.uint8)
    return np.stack([cv2.resize(image, size[::-1]) for image in coarse]).astype(np.uint8)
