"""The files that every bundle has: an encoder's graphs, their reference answers, and the manifest."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from torch import nn

from curvelens.models.bundle.folder import file_hash, write_manifest
from curvelens.models.bundle.manifest import GraphFiles, Manifest
from curvelens.models.bundle.runtime import Session
from curvelens.models.images.decode import Pixels
from curvelens.training.export import int8
from curvelens.training.export.graph import check_parity, export_graph, save_halved
from curvelens.training.loop import Task
from curvelens.training.recipe import Recipe

_CALIBRATION_IMAGES = 512

logger = logging.getLogger(__name__)


def write_encoder(
    task: Task, outputs: Sequence[str], val: Pixels, judge: int8.Judge, folder: Path, *, seed: int
) -> GraphFiles:
    model: nn.Module = task.model
    rng = np.random.default_rng(seed)
    # Augmented training images, whose activations reach as far as any that serving will meet.
    images = task.batch(rng.permutation(task.epoch_size)[:_CALIBRATION_IMAGES], rng)[0]
    graph = export_graph(model, images[0], outputs)
    files = GraphFiles(float_graph="encoder.onnx", int8_graph="encoder.int8.onnx", reference="encoder.reference.npz")
    save_halved(graph, folder / files.float_graph)
    plain = Session(folder / files.float_graph)
    check_parity(model, plain, val[rng.permutation(len(val))[:32]])

    int8.quantise(graph, images, quantised := folder / str(files.int8_graph))
    if reason := int8.reason_to_drop(quantised, plain, val, judge):
        logger.warning("The bundle has no int8 graph, because %s.", reason)
        quantised.unlink()
        files = files.model_copy(update={"int8_graph": None})
    write_reference(files, folder, (val.shape[1], val.shape[2]))
    return files


def served_session(files: GraphFiles, folder: Path) -> Session:
    return Session(folder / (files.int8_graph or files.float_graph))


def write_reference(files: GraphFiles, folder: Path, size: tuple[int, int]) -> None:
    pixels = _coloured_clouds(size)
    arrays: dict[str, Any] = {"pixels": pixels}
    for precision, graph in (("float", files.float_graph), ("int8", files.int8_graph)):
        if graph:
            arrays |= {f"{precision}.{name}": output for name, output in Session(folder / graph).run(pixels).items()}
    np.savez_compressed(folder / files.reference, **arrays)


def seal(folder: Path, recipe: Recipe, **described: Any) -> None:
    """Write the manifest, once every other file is there."""
    manifest = Manifest(
        input_size=recipe.model.input_size,
        card=recipe.card,
        recipe=recipe.model_dump(mode="json", exclude={"card": True, "data": {"splits"}}, exclude_none=True),
        files={path.name: file_hash(path) for path in sorted(folder.iterdir())},
        **described,
    )
    write_manifest(folder, manifest)


def _coloured_clouds(size: tuple[int, int]) -> Pixels:
    """Drawn, so that no training image leaves with the bundle."""
    coarse = np.random.default_rng(0).integers(60, 256, (2, 6, 6, 3), dtype=np.uint8)
    return np.stack([cv2.resize(image, size[::-1]) for image in coarse]).astype(np.uint8)
