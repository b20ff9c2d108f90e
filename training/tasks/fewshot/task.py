"""The fewshot task: trains an encoder on episodes, for classes that it will first meet in a gallery."""

from functools import partial
from pathlib import Path

from curvelens.training.engine.context import RunContext
from curvelens.training.engine.recipe import with_defaults
from curvelens.training.engine.task import Phase, Pipeline, Task
from curvelens.training.tasks.fewshot.export import write_few_shot
from curvelens.training.tasks.fewshot.settings import FewShotRecipe
from curvelens.training.tasks.fewshot.training import EpisodicTraining


def configure(recipe: FewShotRecipe, data: Path, context: RunContext) -> FewShotRecipe:
    """Limit the images of each class, since every one must pass through the backbone."""
    return with_defaults(recipe, {"data": {"per_class": 600 if context.on_gpu else 60}}) if recipe.automatic else recipe


def build(recipe: FewShotRecipe, data: Path, context: RunContext) -> Pipeline:
    training = EpisodicTraining(recipe, data, context.cache, context.parent(recipe))
    phases, write = [Phase("encoder", training, recipe.schedule)], partial(write_few_shot, training)
    return Pipeline(phases, write, training.held_out, training.audit.notes, partial(training.test, data))


TASK = Task(FewShotRecipe, build, configure, fine_tuned_by=lambda _: "fewshot")
