"""Writing the student of an encoder as a bundle, under its teacher's kernel."""

from pathlib import Path

import numpy as np

from curvelens.models.bundle.manifest import ImpostorDistribution, Metric
from curvelens.training.export.bundle import seal
from curvelens.training.export.fewshot import write_few_shot_encoder
from curvelens.training.tasks.distil import MimicTask

_MOST_PAIRED = 1000


def write_mimic(task: MimicTask, folder: Path) -> None:
    teacher, figures = task.teacher.manifest, task.validate()
    del figures["score"]
    seal(
        folder,
        task.recipe,
        labels=(),
        strangers=teacher.strangers and _strangers(task, teacher.strangers),
        figures={"validation images": tuple(Metric(name=name, value=value) for name, value in figures.items())},
        **{key: getattr(teacher, key) for key in ("space", "kernel", "kernel_parameters", "metric", "detail_from")},
        **write_few_shot_encoder(task.model, task.recipe.model, task.classes.train.paths, folder),
    )


def _strangers(task: MimicTask, teachers: ImpostorDistribution) -> ImpostorDistribution:
    """A student draws everybody closer together, so the teacher's threshold would match strangers."""
    kernel = task.teacher.kernel
    theirs, ours = (
        kernel.log_distance(kernel.values(points, points)[np.triu_indices(len(points), 1)].astype(np.float64))
        for points in (task.wanted[:_MOST_PAIRED], task.val_points()[:_MOST_PAIRED])
    )
    slope, shift = np.linalg.lstsq(np.column_stack([theirs, np.ones_like(theirs)]), ours)[0]
    scatter = np.std(ours - slope * theirs)
    return ImpostorDistribution(
        centre=slope * teachers.centre + shift, spread=np.hypot(slope * teachers.spread, scatter)
    )
