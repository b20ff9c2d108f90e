"""The reid task: trains a person encoder, by default from the built-in one. The schedules here are judgements."""

from functools import partial
from pathlib import Path

from curvelens.training.engine.configuration import MOST_FOR_A_FROZEN_BACKBONE, epochs_for
from curvelens.training.engine.context import RunContext
from curvelens.training.engine.recipe import with_defaults
from curvelens.training.engine.task import Defaults, Phase, Pipeline, Task
from curvelens.training.tasks.reid.export import write_reid
from curvelens.training.tasks.reid.settings import ReidRecipe
from curvelens.training.tasks.reid.splitting import audit_people
from curvelens.training.tasks.reid.training import ReidTraining


def configure(recipe: ReidRecipe, data: Path, context: RunContext) -> ReidRecipe:
    """Warm-start from the built-in model, unless the recipe describes its own net or geometry."""
    standard = recipe.automatic and not recipe.geometry.model_fields_set
    return with_defaults(recipe, {"start_from": "reid"}) if standard else recipe


def fine_tuning_defaults(recipe: ReidRecipe, data: Path, context: RunContext) -> Defaults:
    """Freeze the backbone if there are few crops, and choose a number of steps that suits the hardware."""
    crops = len(audit_people(data, context.cache)[1])
    frozen = crops <= MOST_FOR_A_FROZEN_BACKBONE
    steps = 600 if frozen else 20_000 if context.on_gpu else 1500
    return {
        "model": {"frozen": frozen},
        "data": {"val_share": 0.2 if frozen else 0.1},
        "schedule": {"epochs": epochs_for(crops, steps=steps, most=20), "learning_rate": 3e-4, "backbone_rate": 0.1},
    }


def build(recipe: ReidRecipe, data: Path, context: RunContext) -> Pipeline:
    training = ReidTraining(recipe, data, context.cache, context.parent(recipe))
    phases, write = [Phase("encoder", training, recipe.schedule)], partial(write_reid, training)
    return Pipeline(phases, write, training.held_out, training.audit.notes, lambda _: training.test(data))


TASK = Task(ReidRecipe, build, configure, fine_tuning_defaults, fine_tuned_by=lambda _: "reid")
