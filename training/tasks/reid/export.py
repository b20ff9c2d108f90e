"""Exports a person encoder as a bundle, with within-person whitening and an impostor distribution."""

from functools import partial
from pathlib import Path

import numpy as np
import torch

from curvelens.models.bundle.manifest import ImpostorDistribution
from curvelens.models.bundle.runtime import Outputs
from curvelens.models.geometry.kernels import Kernel
from curvelens.models.nets.whitening import class_means, rms_length, whitening_matrix
from curvelens.serving.galleries.matching.thresholds import fit_impostors
from curvelens.training.engine.export import int8
from curvelens.training.engine.export.bundle import (
    augmented_images,
    finish_bundle,
    rescale_kernel,
    sample_images,
    served_session,
    write_encoder,
)
from curvelens.training.engine.export.graph import run_all
from curvelens.training.engine.intervals import share
from curvelens.training.tasks.reid.data import Identities
from curvelens.training.tasks.reid.ranking import Embedded, mean_average_precision, ranking_metrics
from curvelens.training.tasks.reid.training import ReidTraining

_WHITENING_POWER, _WHITENING_FLOOR = 0.25, 0.1  # Judgements. The result is kept only if validation does not drop.
_MAX_MAP_LOST = 0.005  # By the int8 graph. A judgement.
_MOST_BATCHES, _BATCH, _MOST_CROPS_PAIRED = 100, 64, 3000  # Sample sizes that bound the time of an export.


def write_reid(training: ReidTraining, folder: Path) -> None:
    _whiten(training)
    recipe, val, net, space = training.recipe, training.val, training.net, training.net.space
    check = partial(_check_int8_ranking, space.fixed_kernel, val)
    if recipe.model.frozen:
        calibration = sample_images(training.train_paths, recipe.model.input_size)
    else:
        calibration = augmented_images(training, recipe.seed)
    encoder = write_encoder(net.cpu().eval(), net.output_names, calibration, training.val_pixels, check, folder)
    session = served_session(encoder, folder)
    plain, shifted = (
        Embedded(run_all(session, pixels)["embedding"], val)
        for pixels in (training.val_pixels, training.shifted_val_pixels)
    )
    kernel = rescale_kernel(space.fixed_kernel, space.fixed_kernel.restore(plain.embeddings))
    clipped = share("clipped share", training.clipped(), np.ones(len(training.val_pixels)))
    metrics = {
        val.titled("people held out of training"): (*ranking_metrics(kernel, plain, plain), *clipped),
        "the same people, through simulated cameras": tuple(ranking_metrics(kernel, shifted, shifted)),
    }
    impostors = _same_camera_impostors(kernel, shifted)
    finish_bundle(folder, recipe, kernel, encoder=encoder, strangers=impostors, figures=metrics)


def _same_camera_impostors(kernel: Kernel, crops: Embedded) -> ImpostorDistribution:
    """Fit the impostor distribution on same-camera pairs, the hardest case, since they share a background."""
    kept = slice(_MOST_CROPS_PAIRED)
    embeddings, people, cameras = crops.embeddings[kept], crops.identities.people[kept], crops.identities.cameras[kept]
    impostors = people[:, None] != people
    same_camera = impostors & (cameras[:, None] == cameras)
    scores = kernel.scores(embeddings, embeddings)
    return fit_impostors(kernel, scores[same_camera if same_camera.any() else impostors])


def _check_int8_ranking(kernel: Kernel, val: Identities, quantised: Outputs, plain: Outputs) -> str | None:
    before, after = (mean_average_precision(kernel, Embedded(each["embedding"], val)) for each in (plain, quantised))
    if before - after > _MAX_MAP_LOST:
        return f"it loses {100 * (before - after):.2f} points of mAP"
    return int8.check_cosine(quantised, plain)


def _whiten(training: ReidTraining) -> None:
    """Whiten the within-person covariance of augmented training crops, unless that lowers the validation score."""
    rng, count = np.random.default_rng(training.recipe.seed), min(_MOST_BATCHES, 1 + training.epoch_size // 16)
    batches = (training.batch(np.arange(_BATCH), rng) for _ in range(count))
    outputs, people = zip(*((training.outputs(inputs), who) for inputs, who in batches), strict=True)
    before, unchanged = training.validate()["score"], training.net.whitening
    x, labels = torch.tensor(np.concatenate(outputs)), torch.tensor(np.concatenate(people))
    matrix = whitening_matrix(x - class_means(x, labels)[labels], _WHITENING_POWER, _WHITENING_FLOOR)
    training.net.whitening = unchanged @ (matrix / rms_length(x @ matrix))
    if training.validate()["score"] < before:
        training.net.whitening = unchanged
