"""Writing the student of an encoder as a bundle, under its teacher's kernel."""

from pathlib import Path

import numpy as np

from curvelens.models.bundle.manifest import ImpostorDistribution, Metric
from curvelens.training.engine.export.bundle import finish_bundle
from curvelens.training.tasks.distil.training import EmbeddingDistillation
from curvelens.training.tasks.fewshot.export import write_few_shot_encoder

_MOST_PAIRED = 1000


def write_student_encoder(training: EmbeddingDistillation, folder: Path) -> None:
    teacher, figures = training.teacher.manifest, training.validate()
    del figures["score"]
    finish_bundle(
        folder,
        training.recipe,
        labels=(),
        strangers=teacher.strangers and _strangers(training, teacher.strangers),
        figures={"validation images": tuple(Metric(name=name, value=value) for name, value in figures.items())},
        **{key: getattr(teacher, key) for key in ("space", "kernel", "kernel_parameters", "metric", "detail_from")},
        **write_few_shot_encoder(training.model, training.recipe.model, training.classes.train.paths, folder),
    )


def _strangers(training: EmbeddingDistillation, teachers: ImpostorDistribution) -> ImpostorDistribution:
    """A student draws everybody closer together, so the teacher's threshold would match strangers."""
    kernel = training.teacher.kernel
    theirs, ours = (
        kernel.log_distance(kernel.values(points, points)[np.triu_indices(len(points), 1)].astype(np.float64))
        for points in (training.wanted[:_MOST_PAIRED], training.val_points()[:_MOST_PAIRED])
    )
    slope, shift = np.linalg.lstsq(np.column_stack([theirs, np.ones_like(theirs)]), ours)[0]
    scatter = np.std(ours - slope * theirs)
    return ImpostorDistribution(
        centre=slope * teachers.centre + shift, spread=np.hypot(slope * teachers.spread, scatter)
    )
