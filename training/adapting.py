"""The settings that a user left out, chosen from the amount of data, the size of its images and the hardware."""

import logging
import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from curvelens.models.bundle.folder import Bundle
from curvelens.models.errors import RecipeError
from curvelens.models.images.decode import decode
from curvelens.models.nets.extractor import DINO
from curvelens.serving.malaria.slides.files import FIELDS_FILE
from curvelens.training.data.labelled import survey_classes
from curvelens.training.inheritance import inherited_card, inherited_settings
from curvelens.training.recipe import Recipe, with_defaults
from curvelens.training.reid.splitting import survey_people
from curvelens.training.settings.classify import ClassifyRecipe
from curvelens.training.settings.few_shot import FewShotRecipe
from curvelens.training.settings.reid import ReidRecipe
from curvelens.training.workbench import Workbench

Defaults = dict[str, Any]

MOST_FOR_A_FROZEN_BACKBONE = 2000
_PATCH = 14
_PATCHES_ON_A_CPU = 3_000_000
"""Over all the epochs of fine-tuning a transformer: about twenty minutes on two cores."""
_HEAD_KEYS = {"head", "space", "scale", "margin", "queue_size", "dropout"}

logger = logging.getLogger(__name__)


def adapted(recipe: Recipe, data: Path, bench: Workbench) -> Recipe:
    """A recipe that describes its own net is taken as it is."""
    free = recipe.adapt and recipe.model.model_fields_set <= _HEAD_KEYS | {"frozen"}
    on_gpu, defaults = bench.cache.device.type == "cuda", Defaults()
    if free and isinstance(recipe, ReidRecipe) and not (recipe.start_from or recipe.geometry.model_fields_set):
        recipe = with_defaults(recipe, {"start_from": "reid"})
    if recipe.start_from:
        parent = bench.bundle(recipe.start_from)
        recipe = with_defaults(recipe, _from_a_parent(recipe, parent, data, bench))
        return recipe.model_copy(update={"card": inherited_card(recipe.card, parent)})
    if isinstance(recipe, ClassifyRecipe) and recipe.task == "distil":
        if not recipe.teacher.model:
            raise RecipeError("Distillation needs a teacher. Name a model or a bundle's folder with --teacher.")
        teacher = bench.bundle(recipe.teacher.model)
        recipe = with_defaults(
            recipe, _student(teacher, len(survey_classes(recipe, data, bench.cache).pool)) if free else {}
        )
        return recipe.model_copy(update={"card": inherited_card(recipe.card, teacher)})
    if free and isinstance(recipe, ClassifyRecipe):
        pool = survey_classes(recipe, data, bench.cache).pool
        few = len(pool) <= MOST_FOR_A_FROZEN_BACKBONE
        frozen = recipe.model.frozen if "frozen" in recipe.model.model_fields_set else few
        defaults = _head_on_a_frozen_backbone() if frozen else _fine_tuned_transformer(pool, on_gpu=on_gpu)
    elif free and isinstance(recipe, FewShotRecipe):
        defaults = {"data": {"per_class": 600 if on_gpu else 60}}
    return with_defaults(recipe, defaults)


def _from_a_parent(recipe: Recipe, parent: Bundle, data: Path, bench: Workbench) -> Defaults:
    defaults = inherited_settings(recipe, parent)
    if isinstance(recipe, ReidRecipe):
        crops = len(survey_people(data, bench.cache)[1])
        defaults["model"]["frozen"] = frozen = crops <= MOST_FOR_A_FROZEN_BACKBONE
        defaults["data"] = {"val_share": 0.2 if frozen else 0.1}
        steps = 600 if frozen else 20_000 if bench.cache.device.type == "cuda" else 1500
        defaults["schedule"] = {"epochs": _epochs(crops, 64, steps, 20), "learning_rate": 3e-4, "backbone_rate": 0.1}
    elif isinstance(recipe, ClassifyRecipe):
        images = len(survey_classes(recipe, data, bench.cache).pool)
        defaults["schedule"] = {"epochs": _epochs(images, 64, 300, 30), "learning_rate": 1e-3, "backbone_rate": 0.1}
        if parent.manifest.smear:
            defaults["schedule"] |= {
                "epochs": _epochs(images, 64, 150, 15),
                "learning_rate": 1e-4,
                "backbone_rate": 1.0,
                "weight_decay": 0.0,
            }
            if (data / recipe.data.classes / FIELDS_FILE).is_file():
                defaults["data"] = {"val_share": 0.4}  # The held-out slides must calibrate the model, and judge it.
    logger.info("Starting from the model %s, whose training data's terms carry over.", parent.name)
    return defaults


def _head_on_a_frozen_backbone() -> Defaults:
    logger.info("Chose a discriminant on a frozen DINOv2-S.")
    model = {"backbone": DINO, "pretrained": True, "frozen": True, "input_size": (224, 224), "taps": (6, 9, 12)}
    return {
        "model": model | {"neck": "discriminant"},
        "data": {"learn_from_val": True},
        "schedule": {"epochs": 10, "batch_size": 512, "learning_rate": 3e-4},
    }


def _fine_tuned_transformer(pool: Sequence[Path], *, on_gpu: bool) -> Defaults:
    """Small images are enlarged only so far, and a CPU gets fewer patches where there are many images."""
    worthwhile = min(16, max(7, math.ceil(_usual_side(pool) / _PATCH)))
    patches = worthwhile if on_gpu else min(worthwhile, max(7, int(math.sqrt(_PATCHES_ON_A_CPU / 4 / len(pool)))))
    epochs = 15 if on_gpu else min(6, max(2, _PATCHES_ON_A_CPU // patches**2 // len(pool)))
    blocks, side = 12 if on_gpu else 3, patches * _PATCH
    logger.info("Chose to fine-tune the last %d blocks of DINOv2-S at %d pixels.", blocks, side)
    return {
        "model": {
            "backbone": DINO,
            "pretrained": True,
            "input_size": (side, side),
            "trained_blocks": blocks,
            "embedding_size": 0,
        },
        "schedule": {
            "epochs": epochs,
            "batch_size": 32,
            "learning_rate": 1e-3,
            "backbone_rate": 0.02 if on_gpu else 0.1,
        },
    }


def _student(teacher: Bundle, images: int) -> Defaults:
    height, width = teacher.manifest.input_size
    if max(height, width) <= 64:
        colour = teacher.manifest.recipe.get("model", {}).get("colour", "fixed")
        model = {"backbone": "cnn4", "input_size": (height, width), "colour": colour, "embedding_size": 0}
        return {"model": model, "schedule": {"epochs": _epochs(images, 64, 4000, 100), "learning_rate": 1e-2}}
    scale = min(0.5, 128 / max(height, width))
    size = tuple(max(32, 16 * round(scale * side / 16)) for side in (height, width))
    return {
        "model": {"backbone": "resnet18.tv_in1k", "pretrained": True, "input_size": size, "embedding_size": 128},
        "schedule": {
            "epochs": _epochs(images, 32, 1500, 30),
            "batch_size": 32,
            "learning_rate": 1e-3,
            "backbone_rate": 0.3,
        },
    }


def _epochs(images: int, batch_size: int, steps: int, most: int) -> int:
    return min(most, max(3, math.ceil(steps / max(1, images // batch_size))))


def _usual_side(pool: Sequence[Path]) -> float:
    pictures = (decode(path.read_bytes(), shorter_side=64) for path in pool[:: max(1, len(pool) // 16)])
    return statistics.median(math.sqrt(each.width * each.height) for each in pictures)
