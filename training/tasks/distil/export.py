"""Exports the student of an encoder as a bundle, which uses its teacher's kernel."""

from pathlib import Path

import numpy as np

from curvelens.models.bundle.manifest import ImpostorDistribution, Metric
from curvelens.training.engine.export.bundle import finish_bundle
from curvelens.training.tasks.distil.training import EmbeddingDistillation
from curvelens.training.tasks.fewshot.export import write_few_shot_encoder

_MOST_PAIRED = 1000


def write_student_encoder(training: EmbeddingDistillation, folder: Path) -> None:
    teacher, metrics = training.teacher.manifest, training.validate()
    del metrics["score"]
    finish_bundle(
        folder,
        training.recipe,
        strangers=teacher.strangers and _student_impostors(training, teacher.strangers),
        figures={"validation images": tuple(Metric(name=name, value=value) for name, value in metrics.items())},
        **{key: getattr(teacher, key) for key in ("space", "kernel", "kernel_parameters", "metric", "detail_from")},
        **write_few_shot_encoder(training.model, training.recipe.model, training.classes.train.paths, folder),
    )


def _student_impostors(training: EmbeddingDistillation, original: ImpostorDistribution) -> ImpostorDistribution:
    """Map the teacher's impostor distribution to the student, by linear regression of pairwise log-distances.

    A student's embeddings lie closer together, so the teacher's threshold would accept impostors.
    """
    kernel = training.teacher.kernel
    theirs, ours = (
        kernel.log_distance(kernel.values(points, points)[np.triu_indices(len(points), 1)].astype(np.float64))
        for points in (training.val_targets[:_MOST_PAIRED], training.val_points()[:_MOST_PAIRED])
    )
    slope, shift = np.linalg.lstsq(np.column_stack([theirs, np.ones_like(theirs)]), ours)[0]
    residual = np.std(ours - slope * theirs)
    return ImpostorDistribution(
        centre=slope * original.centre + shift, spread=np.hypot(slope * original.spread, residual)
    )
