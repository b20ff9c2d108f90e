"""Warm starts: restores a parent bundle's weights, and carries its model card over."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from curvelens.models.bundle.folder import Bundle
from curvelens.models.bundle.manifest import Card, GraphFiles
from curvelens.models.errors import BundleError, RecipeError
from curvelens.models.nets.restoring import StoredWeights

_TOLERANCE = 0.05  # Relative L2 error. A judgement, with room for weights stored in half precision.
_OWN_LIMIT = "As tuned, it "
"""The prefix of those limits on a model card that apply to that bundle only, and are not inherited."""


def inherited_card(card: Card, parent: Bundle) -> Card:
    """Return a derived model's card, which keeps the limits and training data of its parent or teacher."""
    inherited = parent.manifest.card
    return Card(
        summary=card.summary or f"Derived from the model {parent.name}.",
        limits=(*card.limits, *(limit for limit in inherited.limits if not limit.startswith(_OWN_LIMIT))),
        training_data=(*card.training_data, *inherited.training_data),
    )


def with_own_limit(card: Card, predicate: str) -> Card:
    """Put a limit first on the card, which will not be inherited. `predicate` completes "As tuned, it …"."""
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
