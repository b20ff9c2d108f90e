"""The zeroshot task: a trial on some of the seen classes finds the biases, and the final model learns from all."""

from functools import partial
from pathlib import Path

import numpy as np

from curvelens.models.geometry.arrays import unit
from curvelens.training.data.cache import Cache
from curvelens.training.engine.context import RunContext
from curvelens.training.engine.predictions import predict
from curvelens.training.engine.task import Phase, Pipeline, Task
from curvelens.training.tasks.zeroshot.evaluation import zero_shot_metrics
from curvelens.training.tasks.zeroshot.export import write_zero_shot
from curvelens.training.tasks.zeroshot.settings import ZeroShotRecipe
from curvelens.training.tasks.zeroshot.training import AttributeTraining, TrainingFeatures


def build(recipe: ZeroShotRecipe, data: Path, context: RunContext) -> Pipeline:
    read = partial(TrainingFeatures.read, recipe, data, context.cache)
    features = context.cache.memoise((data, recipe.data, recipe.model), read)
    trial, final = (AttributeTraining(recipe, features, trial=each) for each in (True, False))
    phases = [Phase("trial", trial, recipe.schedule), Phase("attributes", final, recipe.schedule, validated=False)]
    write = partial(write_zero_shot, trial, final)
    return Pipeline(phases, write, trial.held_out, test=lambda _: _test(trial, final, context.cache))


def _test(trial: AttributeTraining, final: AttributeTraining, cache: Cache) -> dict[str, float]:
    features, source = final.features, final.features.source
    samples, truth = source.samples[source.in_test], source.classes[source.in_test]
    if features.extractor and features.head:
        rows = cache.inputs(samples.tolist(), features.extractor, frozen=True)
        outputs, truth = predict(features.head, features.head, rows), truth[rows.indices]
    else:
        outputs = unit(samples)
    kernel = final.model.space.fixed_kernel
    logits = kernel.logits(kernel.points(outputs), final.prototypes(np.arange(len(source.class_names))))
    metrics = zero_shot_metrics(logits, truth, source.seen, trial.seen_bias(kernel)[0])
    return {metric.name: metric.value for metric in metrics}


TASK = Task(ZeroShotRecipe, build)
