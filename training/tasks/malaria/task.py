"""The smear task: trains a field reader from scratch, and takes over `train classify --from` a field reader."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from curvelens.models.bundle.folder import Bundle
from curvelens.models.errors import DataError, RecipeError
from curvelens.models.nets.classifier import Classifier
from curvelens.training.engine.configuration import epochs_for
from curvelens.training.engine.context import RunContext
from curvelens.training.engine.settings import Recipe
from curvelens.training.engine.task import Defaults, Phase, Pipeline, Task
from curvelens.training.engine.warm_start import same_labels
from curvelens.training.tasks.classify import task as classify
from curvelens.training.tasks.classify.data import audit_classes, class_names, load_classes
from curvelens.training.tasks.classify.settings import ClassifyRecipe
from curvelens.training.tasks.classify.training import warm_start_classifier
from curvelens.training.tasks.malaria.cells import CellTraining
from curvelens.training.tasks.malaria.corrections import CorrectionTraining
from curvelens.training.tasks.malaria.data.sources import LABELS, load_sources
from curvelens.training.tasks.malaria.export import write_fine_tuned, write_smear_reader
from curvelens.training.tasks.malaria.field_networks import FieldNetworks
from curvelens.training.tasks.malaria.settings import MalariaRecipe


def takes_over(recipe: Recipe, parent: Bundle) -> bool:
    return recipe.task == "classify" and parent.manifest.smear is not None


def fine_tuning_defaults(recipe: ClassifyRecipe, data: Path, context: RunContext) -> Defaults:
    epochs = epochs_for(len(audit_classes(recipe, data, context.cache).pool), steps=150, most=15)
    return {"schedule": {"epochs": epochs, "learning_rate": 1e-4, "backbone_rate": 1.0, "weight_decay": 0.0}}


def build(recipe: ClassifyRecipe, data: Path, context: RunContext) -> Pipeline:
    """Fine-tuning on other labels than the parent's gives a plain classifier, which reads no fields."""
    if isinstance(recipe, MalariaRecipe):
        return _from_scratch(recipe, data, context)
    parent = context.parent(recipe)
    if parent and same_labels(class_names(audit_classes(recipe, data, context.cache)), parent):
        return _from_corrections(recipe, data, context, parent)
    return classify.build(recipe, data, context)


def _from_scratch(recipe: MalariaRecipe, data: Path, context: RunContext) -> Pipeline:
    smear, cache = recipe.smear, context.cache
    for needed in (recipe.data.classes, smear.fields, smear.other):
        if not (data / needed).is_dir():
            message = f"{data} has no {needed} folder: see docs/recipes.md. For cells alone, train malaria-cells."
            raise DataError(message)
    audit = audit_classes(recipe, data, cache)
    classes = load_classes(recipe, audit, partial(cache.pixels, size=recipe.model.input_size))
    train, val = load_sources(smear, classes, data, cache, recipe.seed)
    fields = FieldNetworks(smear, train, val, cache.device, recipe.seed)
    torch.manual_seed(recipe.seed)
    net = Classifier(recipe.model, len(LABELS), refuses=True)
    encoder = CellTraining(recipe, replace(classes, names=LABELS), net, train, val)
    if smear.encoder_from:
        warm_start_classifier(net, kept := context.bundle(smear.encoder_from), with_head=True)
        return Pipeline(fields.phases, partial(write_smear_reader, recipe, kept, fields), encoder.held_out, audit.notes)
    phases = [*fields.phases, Phase("encoder", encoder, recipe.schedule)]
    write = partial(write_smear_reader, recipe, encoder, fields)
    return Pipeline(phases, write, encoder.held_out, audit.notes, lambda _: encoder.test(data, cache))


def _from_corrections(recipe: ClassifyRecipe, data: Path, context: RunContext, parent: Bundle) -> Pipeline:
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
    audit = audit_classes(recipe, data, context.cache)
    classes = load_classes(recipe, audit, partial(context.cache.pixels, size=recipe.model.input_size))
    torch.manual_seed(recipe.seed)
    net = Classifier(recipe.model, len(classes.names), recipe.geometry, refuses=True)
    warm_start_classifier(net, parent, with_head=True)
    training = CorrectionTraining(recipe, replace(classes, names=parent.manifest.labels), net)
    phases = [Phase("encoder", training, recipe.schedule)]
    write = partial(write_fine_tuned, training, parent)
    return Pipeline(phases, write, training.held_out, audit.notes, lambda _: training.test(data, context.cache))


TASK = Task[ClassifyRecipe](
    MalariaRecipe,
    build,
    fine_tuning_defaults=fine_tuning_defaults,
    fine_tuned_by=lambda _: "classify",
    takes_over=takes_over,
)
