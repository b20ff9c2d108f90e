"""Writing a person encoder as a bundle."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.manifest import KernelParameters, Strangers
from curvelens.models.bundle.runtime import Outputs
from curvelens.models.geometry.arrays import unit
from curvelens.models.geometry.kernels import KERNELS, Kernel
from curvelens.serving.galleries.matching.thresholds import fit_strangers
from curvelens.training.evaluation.intervals import share
from curvelens.training.export.bundle import seal, served_session, write_encoder
from curvelens.training.export.graph import run_all
from curvelens.training.reid.people import Identities
from curvelens.training.reid.ranking import Embedded, mean_average_precision, ranking_figures
from curvelens.training.reid.whitening import whiten
from curvelens.training.tasks.reid import ReidTask

_MOST_PRECISION_LOST = 0.005
_LEAST_COSINE = 0.98
_MOST_CROPS_PAIRED = 3000


def write_reid(task: ReidTask, folder: Path) -> None:
    whiten(task)
    recipe, val, space = task.recipe, task.val, task.model.space
    judge = partial(_harm_to_ranking, space.fixed_kernel, val)
    encoder = write_encoder(task, task.model.output_names, task.val_pixels, judge, folder, seed=recipe.seed)
    session = served_session(encoder, folder)
    plain, shifted = (
        Embedded(run_all(session, pixels)["embedding"], val) for pixels in (task.val_pixels, task.shifted_val_pixels)
    )
    parameters = readable_parameters(space.fixed_kernel, plain.embeddings[:_MOST_CROPS_PAIRED])
    kernel = KERNELS[recipe.geometry.kernel](**dict(parameters))
    clipped = share("clipped share", task.clipped(task.val_pixels), np.ones(len(task.val_pixels)))
    seal(
        folder,
        recipe,
        space=kernel.space,
        kernel=recipe.geometry.kernel,
        kernel_parameters=parameters,
        metric=kernel.metric,
        labels=(),
        encoder=encoder,
        strangers=_strangers_in_one_camera(kernel, shifted),
        figures={
            "people held out of training": (*ranking_figures(kernel, plain, plain), *clipped),
            "the same people, through simulated cameras": tuple(ranking_figures(kernel, shifted, shifted)),
        },
    )


def readable_parameters(kernel: Kernel, embeddings: NDArray[np.float32]) -> KernelParameters:
    """The ξ that a softmax learns would score even a good match near 0. No ranking depends on it.

    So it is set to put the logit of a typical pair at ±1, which for the distance kernels is a score of 1/e.
    """
    points = kernel.restore(embeddings)
    typical = max(float(np.median(np.abs(kernel.logits(points, points)))), 1e-6)
    return KernelParameters(curvature=kernel.curvature, entry=kernel.entry, xi=kernel.xi / typical, alpha=kernel.alpha)


def _strangers_in_one_camera(kernel: Kernel, crops: Embedded) -> Strangers:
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
    if (cosine := np.mean(np.sum(unit(quick) * unit(exact), axis=1))) < _LEAST_COSINE:
        return f"its embeddings have a mean cosine of only {cosine:.3f} with the float graph's"
    return None
