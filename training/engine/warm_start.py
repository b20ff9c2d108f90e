"""Starting from a bundle: its architecture, its weights and its card."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from curvelens.models.bundle.folder import Bundle
from curvelens.models.bundle.manifest import Card, GraphFiles
from curvelens.models.errors import BundleError, RecipeError
from curvelens.models.nets.restoring import StoredWeights

_TOLERANCE = 0.05
_OWN_LIMIT = "As tuned, it "
"""Starts the limits that hold for one bundle alone, and so are not inherited."""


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


def parent_weights(parent: Bundle) -> StoredWeights:
    return StoredWeights(parent.path(_files(parent).float_graph))


def _files(parent: Bundle) -> GraphFiles:
    if parent.manifest.encoder is None:
        raise RecipeError(f"The model {parent.name} reads no images, so nothing can start from it.")
    return parent.manifest.encoder


@torch.no_grad()
def check_restored(net: nn.Module, parent: Bundle) -> None:
    """Raise unless the restored net reproduces the embeddings that the parent stores for its reference images."""
    with np.load(parent.path(_files(parent).reference)) as reference:
        answer, expected = net.eval()(torch.tensor(reference["pixels"])), reference["float.embedding"]
    found = (answer[1] if isinstance(answer, tuple) else answer).numpy()
    if found.shape != expected.shape or np.linalg.norm(found - expected) > _TOLERANCE * np.linalg.norm(expected):
        causes = (
            "Leave out settings that change the net or its geometry. A fine-tuned transformer can only be distilled."
        )
        raise BundleError(f"The net that was rebuilt from {parent.name} answers otherwise than its graph. {causes}")
