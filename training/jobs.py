"""What each kind of recipe trains, and how that becomes a bundle."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from curvelens.models.errors import DataError
from curvelens.training.data.labelled import load_classes
from curvelens.training.export.classifier import write_classifier
from curvelens.training.export.fewshot import write_few_shot
from curvelens.training.export.reid import write_reid
from curvelens.training.export.zeroshot import write_zero_shot
from curvelens.training.loop import Task
from curvelens.training.recipe import Recipe
from curvelens.training.settings.classify import ClassifyRecipe
from curvelens.training.settings.common import Schedule
from curvelens.training.settings.few_shot import FewShotRecipe, ZeroShotRecipe
from curvelens.training.settings.reid import ReidRecipe
from curvelens.training.smears.sources import load_sources
from curvelens.training.tasks.cells import CellTask
from curvelens.training.tasks.classify import ClassifyTask
from curvelens.training.tasks.fewshot import FewShotTask
from curvelens.training.tasks.finder import FinderTask
from curvelens.training.tasks.reid import ReidTask
from curvelens.training.tasks.zeroshot import Material, ZeroShotTask

logger = logging.getLogger(__name__)


class Stage(NamedTuple):
    name: str
    task: Task
    schedule: Schedule


class Job(NamedTuple):
    """`tables` are the files, other than images, that the result depends on."""

    stages: Sequence[Stage]
    write_bundle: Callable[[Path], None]
    tables: Sequence[Path] = ()


def prepare_job(recipe: Recipe, data: Path, cache: Path, device: torch.device) -> Job:
    """`device` works out a frozen backbone's features."""
    match recipe:
        case ReidRecipe():
            people = ReidTask(recipe, data, cache)
            return Job([Stage("encoder", people, recipe.schedule)], partial(write_reid, people))
        case FewShotRecipe():
            task = FewShotTask(recipe, data, cache, device)
            return Job([Stage("encoder", task, recipe.schedule)], partial(write_few_shot, task), _lists(recipe, data))
        case ZeroShotRecipe():
            material = Material.read(recipe, data, cache, device)
            trial, final = (ZeroShotTask(recipe, material, trial=each) for each in (True, False))
            stages = [Stage("trial", trial, recipe.schedule), Stage("attributes", final, recipe.schedule)]
            return Job(stages, partial(write_zero_shot, trial, final), _lists(recipe, data))
        case ClassifyRecipe():
            return _classifier_job(recipe, data, cache)


def _lists(recipe: FewShotRecipe | ZeroShotRecipe, data: Path) -> list[Path]:
    return sorted(
        path for path in (data / (recipe.data.splits or "")).rglob("*") if path.suffix in (".txt", ".json", ".csv")
    )


def _classifier_job(recipe: ClassifyRecipe, data: Path, cache: Path) -> Job:
    for needed in (recipe.data.classes, recipe.smear.fields, recipe.smear.other) if recipe.smear else ():
        if not (data / needed).is_dir():
            message = f"{data} has no {needed} folder: see docs/training.md. For cells alone, train malaria-cells."
            raise DataError(message)
    classes = load_classes(recipe, data, cache)
    logger.info(
        "%s: %d training and %d validation images", ", ".join(classes.names), len(classes.train), len(classes.val)
    )
    tables = [*data.glob("**/splits.csv"), *data.glob("*/*/*/cells.csv")]
    if recipe.data.splits:
        tables.append(data / recipe.data.splits)
    torch.manual_seed(recipe.seed)
    if recipe.smear is None:
        task = ClassifyTask(recipe, classes)
        return Job([Stage("encoder", task, recipe.schedule)], partial(write_classifier, task, None), tables)
    train, val = load_sources(recipe.smear, classes, data, cache, recipe.seed)
    encoder = CellTask(recipe, classes, train, val)
    torch.manual_seed(recipe.seed)  # So that the finder does not depend on the encoder's size.
    finder = FinderTask(train, val)
    stages = [Stage("finder", finder, recipe.smear.finder), Stage("encoder", encoder, recipe.schedule)]
    return Job(stages, partial(write_classifier, encoder, finder), tables)
