"""Writing a person encoder as a bundle."""

from functools import partial
from pathlib import Path

import numpy as np

from curvelens.models.bundle.manifest import ImpostorDistribution
from curvelens.models.bundle.runtime import Outputs
from curvelens.models.geometry.kernels import Kernel
from curvelens.serving.galleries.matching.thresholds import fit_strangers
from curvelens.training.evaluation.intervals import share
from curvelens.training.export import int8
from curvelens.training.export.bundle import (
    described_kernel,
    readable_kernel,
    seal,
    served_session,
    some_images,
    training_images,
    write_encoder,
)
from curvelens.training.export.graph import run_all
from curvelens.training.reid.people import Identities
from curvelens.training.reid.ranking import Embedded, mean_average_precision, ranking_figures
from curvelens.training.reid.whitening import whiten
from curvelens.training.tasks.reid import ReidTask

_MOST_PRECISION_LOST = 0.005
_MOST_CROPS_PAIRED = 3000


def write_reid(task: ReidTask, folder: Path) -> None:
    whiten(task)
    recipe, val, space = task.recipe, task.val, task.net.space
    judge = partial(_harm_to_ranking, space.fixed_kernel, val)
    frozen = recipe.model.frozen
    images = some_images(task.train_paths, recipe.model.input_size) if frozen else training_images(task, recipe.seed)
    encoder = write_encoder(task.net.cpu().eval(), task.net.output_names, images, task.val_pixels, judge, folder)
    session = served_session(encoder, folder)
    plain, shifted = (
        Embedded(run_all(session, pixels)["embedding"], val) for pixels in (task.val_pixels, task.shifted_val_pixels)
    )
    kernel = readable_kernel(space.fixed_kernel, space.fixed_kernel.restore(plain.embeddings))
    clipped = share("clipped share", task.clipped(), np.ones(len(task.val_pixels)))
    seal(
        folder,
        recipe,
        **described_kernel(kernel, recipe.geometry),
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
    return fit_strangers(kernel, scores[side_by_side if side_by_side.any() else strangers])


def _harm_to_ranking(kernel: Kernel, val: Identities, quantised: Outputs, plain: Outputs) -> str | None:
    quick, exact = quantised["embedding"], plain["embedding"]
    lost = mean_average_precision(kernel, Embedded(exact, val)) - mean_average_precision(kernel, Embedded(quick, val))
    if lost > _MOST_PRECISION_LOST:
        return f"it loses {100 * lost:.2f} points of mAP"
    return int8.reason_if_turned(quick, exact)
