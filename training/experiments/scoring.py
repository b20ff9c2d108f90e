"""A finished run on its whole test part. No task reads that part itself."""

import numpy as np

from curvelens.models.errors import DataError
from curvelens.models.geometry.arrays import unit
from curvelens.models.nets.learned_kernel import KernelClasses
from curvelens.training.data.labelled import LabelledImages, split, survey_classes
from curvelens.training.fewshot import episodes, sets
from curvelens.training.reid.people import Identities, part_folders, read_crops
from curvelens.training.reid.ranking import Embedded, ranking_figures
from curvelens.training.run import Run
from curvelens.training.tasks.classify import ClassifyTask
from curvelens.training.tasks.fewshot import FewShotTask
from curvelens.training.tasks.inference import answers
from curvelens.training.tasks.reid import ReidTask
from curvelens.training.tasks.zeroshot import ZeroShotTask
from curvelens.training.zeroshot.measures import zero_shot_figures

Figures = dict[str, float]

_WAYS = 5


def figures_on_test(run: Run, episode_count: int) -> Figures:
    match [stage.task for stage in run.job.stages]:
        case [*_, ClassifyTask() as task]:
            return _classes(run, task)
        case [FewShotTask() as task]:
            return _episodes(run, task, episode_count)
        case [ReidTask() as task]:
            return _people(run, task)
        case [ZeroShotTask() as trial, ZeroShotTask() as final]:
            return _zero_shot(run, trial, final)
    raise DataError("An experiment cannot score the student of an encoder.")


def _classes(run: Run, task: ClassifyTask) -> Figures:
    cache = run.bench.cache
    if not (examples := split(task.recipe, survey_classes(task.recipe, run.data, cache)).get("test")):
        raise DataError(f"{run.data} has no test part.")
    if unknown := {example.label for example in examples} - set(task.classes.names):
        raise DataError(f"The class {min(unknown)} is in the test part but not in the training part.")
    paths = [example.path for example in examples]
    rows = cache.inputs(paths, task.net.backbone, frozen=task.recipe.model.frozen)
    test = LabelledImages.of(examples, task.classes.names, paths, rows)
    figures = {"accuracy": float(np.mean(task.logits(test.inputs).argmax(axis=1) == test.labels))}
    if isinstance(head := task.net.head, KernelClasses):
        figures["clipped"] = float(head.space.fixed_kernel.is_clipped(task.vectors(task.classes.val.inputs)).mean())
    return figures


def _episodes(run: Run, task: FewShotTask, count: int) -> Figures:
    """Every run meets the same episodes."""
    settings, cache = task.recipe.data, run.bench.cache
    where = run.data / settings.classes, settings.splits and run.data / settings.splits
    test = task.read(cache.remember(("test classes", *where), lambda: sets.read_part(*where, "test")))
    points = task.points(test)

    def accuracy(shots: int) -> float:
        def draw() -> list[episodes.Episode]:
            return list(episodes.episodes(test.classes, ways=_WAYS, shots=shots, count=count))

        return float(episodes.accuracies(task.scorer, points, cache.remember((*where, shots, count), draw)).mean())

    kernel = task.encoder.space.fixed_kernel
    rim = np.linalg.norm(kernel.points(np.full((1, 1), 1e9, np.float32)))
    clipped = float(np.mean(np.linalg.norm(points, axis=1) > 0.99 * rim)) if kernel.space == "poincare" else 0.0
    return {"1-shot": accuracy(1), "5-shot": accuracy(5), "clipped": clipped}


def _people(run: Run, task: ReidTask) -> Figures:
    if not {"query", "gallery"} <= (folders := part_folders(run.data)).keys():
        raise DataError(f"{run.data} needs a query part and a gallery part.")

    def embedded(part: str) -> Embedded:
        crops = run.bench.cache.remember(("crops", folders[part]), lambda: read_crops(folders[part]))
        rows = task.read(crops)
        return task.embedded(rows, Identities.of([crops[place] for place in rows.places]))

    figures = ranking_figures(task.net.space.fixed_kernel, embedded("query"), embedded("gallery"))
    return {figure.name: figure.value for figure in figures} | {"clipped": float(task.clipped().mean())}


def _zero_shot(run: Run, trial: ZeroShotTask, final: ZeroShotTask) -> Figures:
    material, source = final.material, final.material.source
    samples, truth = source.samples[source.in_test], source.classes[source.in_test]
    if material.extractor and material.head:
        rows = run.bench.cache.inputs(samples.tolist(), material.extractor, frozen=True)
        outputs, truth = answers(material.head, material.head, rows), truth[rows.places]
    else:
        outputs = unit(samples)
    kernel = final.model.space.fixed_kernel
    logits = kernel.logits(kernel.points(outputs), final.described(np.arange(len(source.class_names))))
    figures = zero_shot_figures(logits, truth, source.seen, trial.seen_bias(kernel)[0])
    return {figure.name: figure.value for figure in figures}
