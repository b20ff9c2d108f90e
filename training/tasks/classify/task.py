"""The classify task: chooses a net for the data, and trains it. The schedules chosen here are judgements."""

import copy
import logging
import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from curvelens.models.images.decode import decode
from curvelens.models.nets.classifier import Classifier
from curvelens.models.nets.extractor import DINO
from curvelens.training.engine.configuration import MOST_FOR_A_FROZEN_BACKBONE, epochs_for
from curvelens.training.engine.context import RunContext
from curvelens.training.engine.recipe import with_defaults
from curvelens.training.engine.task import Defaults, Phase, Pipeline, Task
from curvelens.training.engine.warm_start import same_labels
from curvelens.training.tasks.classify.data import audit_classes, class_names, load_classes
from curvelens.training.tasks.classify.export import write_classifier
from curvelens.training.tasks.classify.settings import ClassifyRecipe
from curvelens.training.tasks.classify.training import ClassifierTraining, warm_start_classifier

_PATCH = 14  # DINOv2's patch size, in pixels.
_PATCHES_ON_A_CPU = 3_000_000
"""The budget of patches over all epochs of fine-tuning a transformer: about twenty minutes on two cores."""

logger = logging.getLogger(__name__)


def configure(recipe: ClassifyRecipe, data: Path, context: RunContext) -> ClassifyRecipe:
    """Choose a linear discriminant on frozen DINOv2 for few images, and fine-tuning of DINOv2 for many."""
    if not recipe.automatic:
        return recipe
    pool = audit_classes(recipe, data, context.cache).pool
    few = len(pool) <= MOST_FOR_A_FROZEN_BACKBONE
    frozen = recipe.model.frozen if "frozen" in recipe.model.model_fields_set else few
    return with_defaults(recipe, _frozen_defaults() if frozen else _fine_tuned_defaults(pool, on_gpu=context.on_gpu))


def fine_tuning_defaults(recipe: ClassifyRecipe, data: Path, context: RunContext) -> Defaults:
    epochs = epochs_for(len(audit_classes(recipe, data, context.cache).pool), steps=300, most=30)
    return {"schedule": {"epochs": epochs, "learning_rate": 1e-3, "backbone_rate": 0.1}}


def build(recipe: ClassifyRecipe, data: Path, context: RunContext) -> Pipeline:
    """With `data.learn_from_val`, a trial gives the metrics, and then a copy trains on the validation images too."""
    cache, parent, frozen = context.cache, context.parent(recipe), recipe.model.frozen
    names = class_names(audit := audit_classes(recipe, data, cache))
    shared = cache.frozen(recipe.model) if frozen and not parent else None
    torch.manual_seed(recipe.seed)
    net = Classifier(recipe.model, max(2, len(names)), recipe.geometry, extractor=shared)
    if parent and recipe.model.neck == "layers":  # A discriminant is fitted anew.
        warm_start_classifier(net, parent, with_head=same_labels(names, parent))
    classes = load_classes(recipe, audit, partial(cache.inputs, extractor=net.backbone, frozen=frozen))
    trial = final = ClassifierTraining(recipe, classes, net)
    phases = [Phase("encoder", trial, recipe.schedule)]
    if recipe.data.learn_from_val:
        clone = copy.deepcopy(net, {id(net.backbone): net.backbone} if frozen else {})
        final = ClassifierTraining(recipe, replace(classes, train=classes.train.joined(classes.val)), clone)
        last = recipe.schedule.model_copy(update={"keep": "last"})
        phases = [Phase("trial", trial, last), Phase("encoder", final, last, validated=False)]
    write = partial(write_classifier, trial, final)
    return Pipeline(phases, write, trial.held_out, audit.notes, lambda _: final.test(data, cache))


def _frozen_defaults() -> Defaults:
    logger.info("Chose a discriminant on a frozen DINOv2-S.")
    model = {"backbone": DINO, "pretrained": True, "frozen": True, "input_size": (224, 224), "taps": (6, 9, 12)}
    return {
        "model": model | {"neck": "discriminant"},
        "data": {"learn_from_val": True},
        "schedule": {"epochs": 10, "batch_size": 512, "learning_rate": 3e-4},
    }


def _fine_tuned_defaults(pool: Sequence[Path], *, on_gpu: bool) -> Defaults:
    """Use 7 to 16 patches a side, near the images' own size, and on a CPU fewer if there are many images."""
    native = min(16, max(7, math.ceil(_median_side(pool) / _PATCH)))
    patches = native if on_gpu else min(native, max(7, int(math.sqrt(_PATCHES_ON_A_CPU / 4 / len(pool)))))
    epochs = 15 if on_gpu else min(6, max(2, _PATCHES_ON_A_CPU // patches**2 // len(pool)))
    blocks, side = 12 if on_gpu else 3, patches * _PATCH
    logger.info("Chose to fine-tune the last %d blocks of DINOv2-S at %d pixels.", blocks, side)
    model = {"backbone": DINO, "pretrained": True, "input_size": (side, side), "embedding_size": 0}
    schedule = {"epochs": epochs, "batch_size": 32, "learning_rate": 1e-3, "backbone_rate": 0.02 if on_gpu else 0.1}
    return {"model": model | {"trained_blocks": blocks}, "schedule": schedule}


def _median_side(pool: Sequence[Path]) -> float:
    pictures = (decode(path.read_bytes(), shorter_side=64) for path in pool[:: max(1, len(pool) // 16)])
    return statistics.median(math.sqrt(each.width * each.height) for each in pictures)


TASK = Task(ClassifyRecipe, build, configure, fine_tuning_defaults, fine_tuned_by=lambda _: "classify")
