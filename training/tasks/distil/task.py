"""The distil task: chooses a student for the teacher, and trains it. The schedules chosen here are judgements."""

from functools import partial
from pathlib import Path

import torch

from curvelens.models.bundle.folder import Bundle
from curvelens.models.errors import RecipeError
from curvelens.models.nets.classifier import Classifier
from curvelens.training.engine.configuration import epochs_for
from curvelens.training.engine.context import RunContext
from curvelens.training.engine.recipe import with_defaults
from curvelens.training.engine.task import Defaults, Phase, Pipeline, Task
from curvelens.training.engine.warm_start import inherited_card
from curvelens.training.tasks.classify.data import audit_classes, load_classes
from curvelens.training.tasks.classify.export import write_classifier
from curvelens.training.tasks.classify.settings import ClassifyRecipe
from curvelens.training.tasks.distil.export import write_student_encoder
from curvelens.training.tasks.distil.training import EmbeddingDistillation, LabelDistillation, relabel, teacher_outputs


def configure(recipe: ClassifyRecipe, data: Path, context: RunContext) -> ClassifyRecipe:
    """Choose the student, and carry the terms of the teacher's training data over to its card."""
    if not recipe.teacher.model:
        raise RecipeError("Distillation needs a teacher. Name a model or a bundle's folder with --teacher.")
    teacher = context.bundle(recipe.teacher.model)
    if recipe.automatic:
        recipe = with_defaults(recipe, _student_defaults(teacher, len(audit_classes(recipe, data, context.cache).pool)))
    return recipe.model_copy(update={"card": inherited_card(recipe.card, teacher)})


def build(recipe: ClassifyRecipe, data: Path, context: RunContext) -> Pipeline:
    """A classifier's student learns its probabilities, and an encoder's student learns its embeddings."""
    cache = context.cache
    audit, teacher = audit_classes(recipe, data, cache), context.load(context.bundle(recipe.teacher.model))
    targets, labels = teacher_outputs(teacher, audit.pool, cache), teacher.manifest.labels
    classes = load_classes(recipe, audit, partial(cache.pixels, size=recipe.model.input_size), fewest=1)
    torch.manual_seed(recipe.seed)
    if not labels:
        encoder = EmbeddingDistillation(recipe, classes, teacher, targets)
        phases = [Phase("student", encoder, recipe.schedule)]
        return Pipeline(phases, partial(write_student_encoder, encoder), encoder.held_out, audit.notes)
    net = Classifier(recipe.model, len(labels), recipe.geometry)
    student = LabelDistillation(recipe, relabel(labels, classes, targets), net, targets)
    phases, write = [Phase("student", student, recipe.schedule)], partial(write_classifier, student, student)
    return Pipeline(phases, write, student.held_out, audit.notes, lambda _: student.test(data, cache))


def _student_defaults(teacher: Bundle, images: int) -> Defaults:
    """Choose a four-layer net for a teacher of small images, and otherwise ResNet-18 at half the size or less."""
    height, width = teacher.manifest.input_size
    if max(height, width) <= 64:
        colour = teacher.manifest.recipe.get("model", {}).get("colour", "fixed")
        model = {"backbone": "cnn4", "input_size": (height, width), "colour": colour, "embedding_size": 0}
        return {"model": model, "schedule": {"epochs": epochs_for(images, steps=4000, most=100), "learning_rate": 1e-2}}
    scale, epochs = min(0.5, 128 / max(height, width)), epochs_for(images, steps=1500, most=30, batch_size=32)
    size = tuple(max(32, 16 * round(scale * side / 16)) for side in (height, width))
    return {
        "model": {"backbone": "resnet18.tv_in1k", "pretrained": True, "input_size": size, "embedding_size": 128},
        "schedule": {"epochs": epochs, "batch_size": 32, "learning_rate": 1e-3, "backbone_rate": 0.3},
    }


TASK = Task(ClassifyRecipe, build, configure, fine_tuned_by=lambda model: "classify" if model.manifest.labels else None)
