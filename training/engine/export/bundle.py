"""Writes the files that every bundle has: the encoder's graphs, their reference outputs, and the manifest."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from torch import nn

from curvelens.models.bundle.folder import MANIFEST, file_hash, write_manifest
from curvelens.models.bundle.manifest import GraphFiles, KernelParameters, Manifest
from curvelens.models.bundle.runtime import Session
from curvelens.models.geometry.kernels import Kernel
from curvelens.models.images.decode import Pixels, load_pixels
from curvelens.training.data.disk_array import Inputs, stride
from curvelens.training.engine.export import int8
from curvelens.training.engine.export.graph import check_parity, export_graph, save_halved
from curvelens.training.engine.settings import Recipe
from curvelens.training.engine.task import Trainable

_CALIBRATION_IMAGES, _MOST_PAIRED = 512, 2000  # Sample sizes that bound the time of an export. Judgements.

logger = logging.getLogger(__name__)


def augmented_images(training: Trainable, seed: int) -> Pixels:
    """Return int8 calibration images. They are augmented, to cover the activation ranges met in serving."""
    rng = np.random.default_rng(seed)
    return training.batch(rng.permutation(training.epoch_size)[:_CALIBRATION_IMAGES], rng)[0]


def sample_images(paths: Sequence[Path], size: tuple[int, int], most: int = 128) -> Pixels:
    return np.stack([load_pixels(path.read_bytes(), size) for path in paths[stride(len(paths), most)]])


def graph_files(name: str) -> GraphFiles:
    return GraphFiles(float_graph=f"{name}.onnx", int8_graph=f"{name}.int8.onnx", reference=f"{name}.reference.npz")


def write_encoder(
    model: nn.Module,
    outputs: Sequence[str],
    calibration: Pixels,
    val: Inputs,
    check: int8.QualityCheck,
    folder: Path,
    name: str = "encoder",
) -> GraphFiles:
    """Write the float graph, and an int8 graph that is kept only if it passes `check` on `val`."""
    graph, files = export_graph(model, calibration[0], outputs), graph_files(name)
    save_halved(graph, folder / files.float_graph)
    float_session = Session(folder / files.float_graph)
    check_parity(model, float_session, val[stride(len(val), 32)])

    int8.quantise(graph, calibration, quantised := folder / str(files.int8_graph))
    if reason := int8.reason_to_drop(quantised, float_session, val, check):
        logger.warning("The bundle has no int8 graph, because %s.", reason)
        quantised.unlink()
        files = files.model_copy(update={"int8_graph": None})
    write_reference(files, folder, (val.shape[1], val.shape[2]))
    return files


def served_session(files: GraphFiles, folder: Path) -> Session:
    """Open the graph that serving prefers: the int8 one, if it was kept."""
    return Session(folder / (files.int8_graph or files.float_graph))


def write_reference(files: GraphFiles, folder: Path, size: tuple[int, int]) -> None:
    """Store each graph's outputs on fixed inputs, which serving checks when it loads the bundle."""
    pixels = _synthetic_images(size)
    arrays: dict[str, Any] = {"pixels": pixels}
    for precision, graph in (("float", files.float_graph), ("int8", files.int8_graph)):
        if graph:
            arrays |= {f"{precision}.{name}": output for name, output in Session(folder / graph).run(pixels).items()}
    np.savez_compressed(folder / files.reference, **arrays)


def rescale_kernel(kernel: Kernel, points: NDArray[np.float32]) -> Kernel:
    """Rescale ξ by the median heuristic, so that the median pair has a logit of ±1 (a score of 1/e).

    The ξ that a softmax learns would score even a good match near 0. No ranking depends on ξ.
    """
    sample = points[stride(len(points), _MOST_PAIRED)]
    return replace(kernel, xi=kernel.xi / max(float(np.median(np.abs(kernel.logits(sample, sample)))), 1e-6))


def finish_bundle(folder: Path, recipe: Recipe, trained_kernel: Kernel | None = None, **fields: Any) -> None:
    """Write the manifest, once every other file is there. Without a `trained_kernel`, `fields` give the geometry."""
    if trained_kernel:
        fields |= {"space": trained_kernel.space, "kernel": recipe.geometry.kernel, "metric": trained_kernel.metric}
        fields["kernel_parameters"] = KernelParameters(**asdict(trained_kernel))
    settings = recipe.model_dump(mode="json", exclude={"card": True, "data": {"splits"}}, exclude_none=True)
    # Keep only a folder's name, so that no local path is published with the bundle.
    for section, key in ((settings, "start_from"), (settings.get("teacher", {}), "model")):
        if key in section:
            section[key] = Path(section[key]).name
    manifest = Manifest(
        input_size=recipe.model.input_size,
        card=recipe.card,
        recipe=settings,
        files={path.name: file_hash(path) for path in sorted(folder.iterdir()) if path.name != MANIFEST},
        **fields,
    )
    write_manifest(folder, manifest)


def _synthetic_images(size: tuple[int, int]) -> Pixels:
    """Return smooth random images for the reference outputs, so that a bundle holds no training image."""
    coarse = np.random.default_rng(0).integers(60, 256, (2, 6, 6, 3), dtype=np.uint8)
    return np.stack([cv2.resize(image, size[::-1]) for image in coarse]).astype(np.uint8)
