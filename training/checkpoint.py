"""The state of a run, in one file that a kill cannot tear."""

import os
import pickle
from pathlib import Path
from typing import Any, TypedDict, cast

import torch

from curvelens.models.errors import DataError

Weights = dict[str, torch.Tensor]


class Checkpoint(TypedDict):
    step: int
    weights: Weights
    optimiser: dict[str, Any]
    best_score: float
    best_weights: Weights
    history: list[dict[str, float]]


def save(checkpoint: Checkpoint, path: Path) -> None:
    draft = path.with_suffix(".draft")
    with draft.open("wb") as file:
        torch.save(checkpoint, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def load(path: Path) -> Checkpoint:
    try:
        return cast(Checkpoint, torch.load(path, map_location="cpu", weights_only=True))
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise DataError(f"The checkpoint {path} is missing or damaged. Train again to make it.") from error
