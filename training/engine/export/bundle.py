"""The files that every bundle has: an encoder's graphs, their reference answers, and the manifest."""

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
from curvelens.models.losses.learned_kernel import Geometry
from curvelens.training.data.disk_array import Inputs, evenly
from curvelens.training.engine.export import int8
from curvelens.training.engine.export.graph import check_parity, export_graph, save_halved
from curvelens.training.engine.settings import Recipe
from curvelens.training.engine.task import Trainable

ENCODER_FILES = GraphFiles(
    float_graph="encoder.onnx", int8_graph="encoder.int8.onnx", reference="encoder.reference.npz"
)

_CALIBRATION_IMAGES, _MOST_PAIRED = 512, 2000

logger = logging.getLogger(__name__)


def augmented_images(training: Trainable, seed: int) -> Pixels:
    """Augmented, so that their activations reach as far as any that serving will meet."""
    rng = np.random.default_rng(seed)
    return training.batch(rng.permutation(training.epoch_size)[:_CALIBRATION_IMAGES], rng)[0]


def sample_images(paths: Sequence[Path], size: tuple[int, int], most: int = 128) -> Pixels:
    return np.stack([load_pixels(path.read_bytes(), size) for path in paths[:: -(-len(paths) // most)]])


def write_encoder(
    model: nn.Module, outputs: Sequence[str], images: Pixels, val: Inputs, check: int8.QualityCheck, folder: Path
) -> GraphFiles:
    """`images` set the scales of the int8 graph, and `val` decides whether it is kept."""
    graph, files = export_graph(model, images[0], outputs), ENCODER_FILES
    save_halved(graph, folder / files.float_graph)
    plain = Session(folder / files.float_graph)
    check_parity(model, plain, evenly(val, 32))

    int8.quantise(graph, images, quantised := folder / str(files.int8_graph))
    if reason := int8.reason_to_drop(quantised, plain, val, check):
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


def rescale_kernel(kernel: Kernel, points: NDArray[np.float32]) -> Kernel:
    """The ξ that a softmax learns would score even a good match near 0. No ranking depends on it.

    So it is set to put the logit of a typical pair at ±1, which for the distance kernels is a score of 1/e.
    """
    some = points[:: -(-len(points) // _MOST_PAIRED)]
    return replace(kernel, xi=kernel.xi / max(float(np.median(np.abs(kernel.logits(some, some)))), 1e-6))


def kernel_fields(kernel: Kernel, geometry: Geometry) -> dict[str, Any]:
    """What the manifest says of it."""
    parameters = KernelParameters(**asdict(kernel))
    return {"space": kernel.space, "kernel": geometry.kernel, "kernel_parameters": parameters, "metric": kernel.metric}


def finish_bundle(folder: Path, recipe: Recipe, **described: Any) -> None:
    """Write the manifest, once every other file is there."""
    settings = recipe.model_dump(mode="json", exclude={"card": True, "data": {"splits"}}, exclude_none=True)
    # A folder's path says more of the machine than of the model.
    for section, key in ((settings, "start_from"), (settings.get("teacher", {}), "model")):
        if key in section:
            section[key] = Path(section[key]).name
    manifest = Manifest(
        input_size=recipe.model.input_size,
        card=recipe.card,
        recipe=settings,
        files={path.name: file_hash(path) for path in sorted(folder.iterdir()) if path.name != MANIFEST},
        **described,
    )
    write_manifest(folder, manifest)


def _coloured_clouds(size: tuple[int, int]) -> Pixels:
    """Drawn, so that no training image leaves with the bundle."""
    coarse = np.random.default_rng(0).integers(60, 256, (2, 6, 6, 3), dtype=np.uint8)
    return np.stack([cv2.resize(image, size[::-1]) for image in coarse]).astype(np.uint8)
