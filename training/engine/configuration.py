"""Automatic configuration: fills in the keys that a recipe leaves out, from the data, the hardware and the parent."""

import logging
import math
from pathlib import Path
from typing import Any

from curvelens.models.bundle.folder import Bundle
from curvelens.models.errors import RecipeError
from curvelens.training.engine.context import RunContext
from curvelens.training.engine.recipe import with_defaults
from curvelens.training.engine.settings import Recipe
from curvelens.training.engine.task import Defaults, Task
from curvelens.training.engine.warm_start import inherited_card
from curvelens.training.tasks.registry import TASKS, load_task

logger = logging.getLogger(__name__)

MOST_FOR_A_FROZEN_BACKBONE = 2000  # Images. With more, the backbone is fine-tuned. A judgement.


def task_for(recipe: Recipe, context: RunContext) -> Task[Any]:
    """Return the task that the recipe names, unless another takes over the fine-tuning of its parent."""
    parent = context.parent(recipe)
    takers = (task for task in map(load_task, TASKS) if parent and task.takes_over(recipe, parent))
    return next(takers, load_task(recipe.task))


def configured(recipe: Recipe, data: Path, context: RunContext) -> Recipe:
    """Return the recipe as it will run. Every key that the user set is kept."""
    if not recipe.start_from:
        recipe = load_task(recipe.task).configure(recipe, data, context)
    if (parent := context.parent(recipe)) is None:
        return recipe
    defaults = _parent_settings(recipe, parent)
    for section, values in task_for(recipe, context).fine_tuning_defaults(recipe, data, context).items():
        defaults[section] = defaults.get(section, {}) | values
    logger.info("Starting from the model %s, whose training data's terms carry over.", parent.name)
    return with_defaults(recipe, defaults).model_copy(update={"card": inherited_card(recipe.card, parent)})


def epochs_for(images: int, *, steps: int, most: int, batch_size: int = 64) -> int:
    """Return the number of epochs that makes about `steps` optimiser steps, from 3 up to `most`."""
    return min(most, max(3, math.ceil(steps / max(1, images // batch_size))))


def _parent_settings(recipe: Recipe, parent: Bundle) -> Defaults:
    stored = parent.manifest.recipe
    task = load_task(stored["task"]).fine_tuned_by(parent) if stored.get("task") in TASKS else None
    if task != recipe.task:
        advice = f"Start `train {task}` from it." if task else "Distil it instead."
        raise RecipeError(f"`train {recipe.task}` cannot start from the model {parent.name}. {advice}")
    # Only external weights have to be downloaded: any others are in the bundle.
    model = stored["model"] | {"pretrained": parent.manifest.backbone is not None}
    return {"model": model} | {key: stored[key] for key in ("geometry", "augment") if key in stored}
