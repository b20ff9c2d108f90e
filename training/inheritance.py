"""Starting from a bundle: its architecture, its weights and its card."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from curvelens.models.bundle.folder import Bundle
from curvelens.models.bundle.manifest import Card, GraphFiles
from curvelens.models.errors import BundleError, RecipeError
from curvelens.models.nets.classifier import Classifier
from curvelens.models.nets.few_shot import FewShotEncoder, Whitening
from curvelens.models.nets.heads import Head
from curvelens.models.nets.person import PersonEncoder
from curvelens.models.nets.restoring import StoredWeights
from curvelens.training.recipe import Recipe

_TRAINED_BY = {"smear": "classify", "distil": "classify"}
_TOLERANCE = 0.05
_OWN_LIMIT = "As tuned, it "
"""Starts the limits that hold for one bundle alone, and so are not inherited."""


def inherited_settings(recipe: Recipe, parent: Bundle) -> dict[str, Any]:
    """As defaults for `recipe`."""
    its = parent.manifest.recipe
    task = _TRAINED_BY.get(str(its.get("task")), its.get("task"))
    if task != recipe.task or task == "zeroshot" or (task == "classify" and not parent.manifest.labels):
        advice = f"Start `train {task}` from it." if task in ("reid", "fewshot", "classify") else "Distil it instead."
        raise RecipeError(f"`train {recipe.task}` cannot start from the model {parent.name}. {advice}")
    # Only a borrowed backbone has to be downloaded: any other is in the bundle.
    model = its["model"] | {"pretrained": parent.manifest.backbone is not None}
    return {"model": model} | {key: its[key] for key in ("geometry", "augment") if key in its}


def inherited_card(card: Card, parent: Bundle) -> Card:
    """The terms of the data that a parent or a teacher learned from still hold, and its summary may not."""
    its = parent.manifest.card
    return Card(
        summary=card.summary or f"Derived from the model {parent.name}.",
        limits=(*card.limits, *(limit for limit in its.limits if not limit.startswith(_OWN_LIMIT))),
        training_data=(*card.training_data, *its.training_data),
    )


def with_own_limit(card: Card, predicate: str) -> Card:
    """`predicate` ends a sentence about the model. It comes first among the limits."""
    return card.model_copy(update={"limits": (_OWN_LIMIT + predicate, *card.limits)})


def same_labels(labels: Sequence[str], parent: Bundle) -> bool:
    return [each.casefold() for each in labels] == [each.casefold() for each in parent.manifest.labels]


def inherit_classifier(net: Classifier, parent: Bundle, *, with_head: bool) -> None:
    stored = StoredWeights(_graph(parent))
    stored.restore(net if with_head else nn.ModuleDict({"backbone": net.backbone, "neck": net.neck}))
    if with_head and isinstance(net.head, Head) and (weight := stored.class_weights(net.head.weight.shape)) is not None:
        net.head.weight.data = weight
    _check(net, parent, 1)


def inherit_person(net: PersonEncoder, parent: Bundle) -> None:
    StoredWeights(_graph(parent)).restore(net)
    _check(net, parent, None)


def inherit_few_shot(net: FewShotEncoder, parent: Bundle) -> None:
    (stored := StoredWeights(_graph(parent))).restore(net)
    for name, module in net.named_modules():
        if isinstance(module, Whitening) and (gains := stored.gains(f"{name}.axes")) is not None:
            module.log_gains.data = gains.log()
    _check(net, parent, None)


def _files(parent: Bundle) -> GraphFiles:
    if parent.manifest.encoder is None:
        raise RecipeError(f"The model {parent.name} reads no images, so nothing can start from it.")
    return parent.manifest.encoder


def _graph(parent: Bundle) -> Path:
    return parent.path(_files(parent).float_graph)


@torch.no_grad()
def _check(net: nn.Module, parent: Bundle, output: int | None) -> None:
    with np.load(parent.path(_files(parent).reference)) as reference:
        answer, expected = net.eval()(torch.tensor(reference["pixels"])), reference["float.embedding"]
    found = (answer if output is None else answer[output]).numpy()
    if found.shape != expected.shape or np.linalg.norm(found - expected) > _TOLERANCE * np.linalg.norm(expected):
        causes = (
            "Leave out settings that change the net or its geometry. A fine-tuned transformer can only be distilled."
        )
        raise BundleError(f"The net that was rebuilt from {parent.name} answers otherwise than its graph. {causes}")
