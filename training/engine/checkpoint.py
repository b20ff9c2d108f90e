"""Saves and loads the state of a run as one file, which is written atomically."""

import pickle
from pathlib import Path
from typing import Any, TypedDict, cast

import torch

from curvelens.models.errors import DataError
from curvelens.models.files import atomic_write

Weights = dict[str, torch.Tensor]


class Checkpoint(TypedDict):
    step: int
    weights: Weights
    optimiser: dict[str, Any]
    best_score: float
    best_weights: Weights
    history: list[dict[str, float]]


def save(checkpoint: Checkpoint, path: Path) -> None:
    with atomic_write(path) as draft:
        torch.save(checkpoint, draft)


def load(path: Path) -> Checkpoint:
    try:
        return cast(Checkpoint, torch.load(path, map_location="cpu", weights_only=True))
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise DataError(f"The checkpoint {path} is missing or damaged. Train again to make it.") from error
