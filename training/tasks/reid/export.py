"""Writing a person encoder as a bundle."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from curvelens.models.bundle.manifest import ImpostorDistribution
from curvelens.models.bundle.runtime import Outputs
from curvelens.models.geometry.kernels import Kernel
from curvelens.serving.galleries.matching.thresholds import fit_impostors
from curvelens.training.engine.export import int8
from curvelens.training.engine.export.bundle import (
    augmented_images,
    finish_bundle,
    kernel_fields,
    rescale_kernel,
    sample_images,
    served_session,
    write_encoder,
)
from curvelens.training.engine.export.graph import run_all
from curvelens.training.engine.intervals import share
from curvelens.training.tasks.reid.data import Identities
from curvelens.training.tasks.reid.ranking import Embedded, mean_average_precision, ranking_figures
from curvelens.training.tasks.reid.training import ReidTraining

_MOST_BATCHES, _BATCH = 100, 64

_POWER, _FLOOR = 0.25, 0.1

_MOST_PRECISION_LOST = 0.005
_MOST_CROPS_PAIRED = 3000


def write_reid(training: ReidTraining, folder: Path) -> None:
    whiten(training)
    recipe, val, space = training.recipe, training.val, training.net.space
    check = partial(_harm_to_ranking, space.fixed_kernel, val)
    frozen = recipe.model.frozen
    images = (
        sample_images(training.train_paths, recipe.model.input_size)
        if frozen
        else augmented_images(training, recipe.seed)
    )
    encoder = write_encoder(
        training.net.cpu().eval(), training.net.output_names, images, training.val_pixels, check, folder
    )
    session = served_session(encoder, folder)
    plain, shifted = (
        Embedded(run_all(session, pixels)["embedding"], val)
        for pixels in (training.val_pixels, training.shifted_val_pixels)
    )
    kernel = rescale_kernel(space.fixed_kernel, space.fixed_kernel.restore(plain.embeddings))
    clipped = share("clipped share", training.clipped(), np.ones(len(training.val_pixels)))
    finish_bundle(
        folder,
        recipe,
        **kernel_fields(kernel, recipe.geometry),
        labels=(),
        encoder=encoder,
        strangers=_strangers_in_one_camera(kernel, shifted),
        figures={
            val.titled("people held out of training"): (*ranking_figures(kernel, plain, plain), *clipped),
            "the same people, through simulated cameras": tuple(ranking_figures(kernel, shifted, shifted)),
        },
    )


def _strangers_in_one_camera(kernel: Kernel, crops: Embedded) -> ImpostorDistribution:
    """Strangers look most alike before one background, and so a threshold must allow for that."""
    kept = slice(_MOST_CROPS_PAIRED)
    embeddings, people, cameras = crops.embeddings[kept], crops.identities.people[kept], crops.identities.cameras[kept]
    strangers = people[:, None] != people
    side_by_side = strangers & (cameras[:, None] == cameras)
    scores = kernel.scores(embeddings, embeddings)
    return fit_impostors(kernel, scores[side_by_side if side_by_side.any() else strangers])


def _harm_to_ranking(kernel: Kernel, val: Identities, quantised: Outputs, plain: Outputs) -> str | None:
    quick, exact = quantised["embedding"], plain["embedding"]
    lost = mean_average_precision(kernel, Embedded(exact, val)) - mean_average_precision(kernel, Embedded(quick, val))
    if lost > _MOST_PRECISION_LOST:
        return f"it loses {100 * lost:.2f} points of mAP"
    return int8.reason_if_turned(quick, exact)


def whiten(training: ReidTraining) -> None:
    """Fitted on augmented training crops, and kept only if it helps on validation people."""
    rng, count = np.random.default_rng(training.recipe.seed), min(_MOST_BATCHES, 1 + training.epoch_size // 16)
    batches = (training.batch(np.arange(_BATCH), rng) for _ in range(count))
    outputs, people = zip(*((training.outputs(inputs), who) for inputs, who in batches), strict=True)
    before, unchanged = training.validate()["score"], training.net.whitening
    matrix = _within_person_whitening(torch.tensor(np.concatenate(outputs)), torch.tensor(np.concatenate(people)))
    training.net.whitening = unchanged @ matrix
    if training.validate()["score"] < before:
        training.net.whitening = unchanged


def _within_person_whitening(outputs: Tensor, people: Tensor) -> Tensor:
    centres = torch.zeros(int(people.max()) + 1, outputs.shape[1]).index_add(0, people, outputs)
    spreads, axes = torch.linalg.eigh(torch.cov((outputs - centres[people] / people.bincount()[people, None]).T))
    matrix: Tensor = axes * (spreads.clamp(min=0) + _FLOOR * spreads.mean() + 1e-12) ** -_POWER
    return matrix / (outputs @ matrix).square().sum(dim=1).mean().sqrt()
