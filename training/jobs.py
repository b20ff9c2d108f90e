"""What each kind of recipe trains, and how that becomes a bundle."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from curvelens.models.bundle.folder import Bundle
from curvelens.models.errors import DataError, RecipeError
from curvelens.models.nets.classifier import Classifier
from curvelens.serving.malaria.slides.files import FIELDS_FILE
from curvelens.training.data.labelled import class_names, load_classes, survey_classes
from curvelens.training.export.classifier import write_classifier, write_smear_reader
from curvelens.training.export.corrected import write_corrected
from curvelens.training.export.fewshot import write_few_shot
from curvelens.training.export.mimic import write_mimic
from curvelens.training.export.reid import write_reid
from curvelens.training.export.zeroshot import write_zero_shot
from curvelens.training.inheritance import inherit_classifier, same_labels
from curvelens.training.loop import Task
from curvelens.training.recipe import Recipe
from curvelens.training.settings.classify import ClassifyRecipe, Smear
from curvelens.training.settings.common import Schedule
from curvelens.training.settings.few_shot import FewShotRecipe, ZeroShotRecipe
from curvelens.training.settings.reid import ReidRecipe
from curvelens.training.smears.reviewed import grouped_by_slide, read_reviewed, split_fields
from curvelens.training.smears.sources import LABELS, load_sources
from curvelens.training.tasks import distil
from curvelens.training.tasks.cells import CellTask
from curvelens.training.tasks.classify import ClassifyTask
from curvelens.training.tasks.corrections import CorrectionTask
from curvelens.training.tasks.fewshot import FewShotTask
from curvelens.training.tasks.finder import FinderTask
from curvelens.training.tasks.held_out import HeldOut
from curvelens.training.tasks.reid import ReidTask
from curvelens.training.tasks.zeroshot import Material, ZeroShotTask
from curvelens.training.workbench import Workbench


class Stage(NamedTuple):
    """A stage that is not `validated` has learned from the validation images too."""

    name: str
    task: Task
    schedule: Schedule
    validated: bool = True


class Job(NamedTuple):
    stages: Sequence[Stage]
    write_bundle: Callable[[Path], None]
    held_out: Callable[[], HeldOut]
    findings: Sequence[str] = ()


def prepare_job(recipe: Recipe, data: Path, bench: Workbench) -> Job:
    parent = bench.bundle(recipe.start_from) if recipe.start_from else None
    match recipe:
        case ReidRecipe():
            people = ReidTask(recipe, data, bench.cache, parent)
            stages = [Stage("encoder", people, recipe.schedule)]
            return Job(stages, partial(write_reid, people), people.held_out, people.found.findings)
        case FewShotRecipe():
            task = FewShotTask(recipe, data, bench.cache, parent)
            stages = [Stage("encoder", task, recipe.schedule)]
            return Job(stages, partial(write_few_shot, task), task.held_out, task.found.findings)
        case ZeroShotRecipe():
            material = Material.read(recipe, data, bench.cache)
            trial, final = (ZeroShotTask(recipe, material, trial=each) for each in (True, False))
            stages = [Stage("trial", trial, recipe.schedule), Stage("attributes", final, recipe.schedule, False)]
            return Job(stages, partial(write_zero_shot, trial, final), trial.held_out)
        case ClassifyRecipe(smear=Smear() as smear):
            return _smear_job(recipe, smear, data, bench)
        case ClassifyRecipe(task="distil"):
            return _student_job(recipe, data, bench)
        case ClassifyRecipe():
            return _classifier_job(recipe, data, bench, parent)


def _classifier_job(recipe: ClassifyRecipe, data: Path, bench: Workbench, parent: Bundle | None) -> Job:
    names = class_names(found := survey_classes(recipe, data, bench.cache))
    if parent and parent.manifest.smear and same_labels(names, parent):
        return _correction_job(recipe, data, bench, parent)
    shared = bench.cache.frozen(recipe.model) if recipe.model.frozen and not parent else None
    torch.manual_seed(recipe.seed)
    net = Classifier(recipe.model, max(2, len(names)), recipe.geometry, extractor=shared)
    if parent and recipe.model.neck == "layers":  # A discriminant is fitted anew.
        inherit_classifier(net, parent, with_head=same_labels(names, parent))
    classes = load_classes(
        recipe, found, partial(bench.cache.inputs, extractor=net.backbone, frozen=recipe.model.frozen)
    )
    trial = final = ClassifyTask(recipe, classes, net)
    stages = [Stage("encoder", trial, recipe.schedule)]
    if recipe.data.learn_from_val:
        twin = copy.deepcopy(net, {id(net.backbone): net.backbone} if recipe.model.frozen else {})
        final = ClassifyTask(recipe, replace(classes, train=classes.train.joined(classes.val)), twin)
        last = recipe.schedule.model_copy(update={"keep": "last"})
        stages = [Stage("trial", trial, last), Stage("encoder", final, last, False)]
    return Job(stages, partial(write_classifier, trial, final), trial.held_out, found.findings)


def _correction_job(recipe: ClassifyRecipe, data: Path, bench: Workbench, parent: Bundle) -> Job:
    if parent.manifest.is_uncalibrated:
        raise RecipeError(
            f"The model {parent.name} was tuned without a check on fields, and may miss most parasites. "
            "Start from malaria instead."
        )
    if recipe.model.frozen or recipe.model.input_size != parent.manifest.input_size:
        raise RecipeError(
            f"{parent.name} reads fields, so model.frozen and model.input_size must stay as they are. "
            "To tune its last layers alone, set schedule.backbone_rate=0."
        )
    fields = read_reviewed(data / recipe.data.classes / FIELDS_FILE)
    found = grouped_by_slide(survey_classes(recipe, data, bench.cache), fields)
    classes = load_classes(recipe, found, partial(bench.cache.pixels, size=recipe.model.input_size))
    seen, held_out = split_fields(fields, classes.train.paths)
    torch.manual_seed(recipe.seed)
    net = Classifier(recipe.model, len(classes.names), recipe.geometry, refuses=True)
    inherit_classifier(net, parent, with_head=True)
    task = CorrectionTask(recipe, replace(classes, names=parent.manifest.labels), net, seen)
    write = partial(write_corrected, task, parent, held_out, bench.load)
    return Job([Stage("encoder", task, recipe.schedule)], write, task.held_out, found.findings)


def _student_job(recipe: ClassifyRecipe, data: Path, bench: Workbench) -> Job:
    found, teacher = survey_classes(recipe, data, bench.cache), bench.model(recipe.teacher.model)
    taught, labels = distil.lessons(teacher, found.pool, bench.cache), teacher.manifest.labels
    classes = load_classes(recipe, found, partial(bench.cache.pixels, size=recipe.model.input_size), fewest=1)
    torch.manual_seed(recipe.seed)
    if not labels:
        mimic = distil.MimicTask(recipe, classes, teacher, taught)
        stages = [Stage("student", mimic, recipe.schedule)]
        return Job(stages, partial(write_mimic, mimic), mimic.held_out, found.findings)
    classes = distil.taught_by(labels, classes, taught)
    task = distil.SoftLabelTask(recipe, classes, Classifier(recipe.model, len(labels), recipe.geometry), taught)
    stages = [Stage("student", task, recipe.schedule)]
    return Job(stages, partial(write_classifier, task, task), task.held_out, found.findings)


def _smear_job(recipe: ClassifyRecipe, smear: Smear, data: Path, bench: Workbench) -> Job:
    for needed in (recipe.data.classes, smear.fields, smear.other):
        if not (data / needed).is_dir():
            message = f"{data} has no {needed} folder: see docs/recipes.md. For cells alone, train malaria-cells."
            raise DataError(message)
    found = survey_classes(recipe, data, bench.cache)
    classes = load_classes(recipe, found, partial(bench.cache.pixels, size=recipe.model.input_size))
    train, val = load_sources(smear, classes, data, bench.cache, recipe.seed)
    torch.manual_seed(recipe.seed)
    net = Classifier(recipe.model, len(LABELS), refuses=True)
    encoder = CellTask(recipe, replace(classes, names=LABELS), net, train, val)
    torch.manual_seed(recipe.seed)  # So that the finder does not depend on the encoder's size.
    finder = FinderTask(train, val)
    stages = [Stage("finder", finder, smear.finder), Stage("encoder", encoder, recipe.schedule)]
    return Job(stages, partial(write_smear_reader, encoder, finder), encoder.held_out, found.findings)
