"""A last linear step that shrinks the directions in which one person's crops differ: pose, light and camera."""

import numpy as np
import torch
from torch import Tensor

from curvelens.training.tasks.reid import ReidTask

_MOST_BATCHES, _BATCH = 100, 64
_POWER, _FLOOR = 0.25, 0.1


def whiten(task: ReidTask) -> None:
    """Fitted on augmented training crops, and kept only if it helps on validation people."""
    rng, count = np.random.default_rng(task.recipe.seed), min(_MOST_BATCHES, 1 + task.epoch_size // 16)
    batches = (task.batch(np.arange(_BATCH), rng) for _ in range(count))
    outputs, people = zip(*((task.outputs(inputs), who) for inputs, who in batches), strict=True)
    before, unchanged = task.validate()["score"], task.net.whitening
    matrix = _within_person_whitening(torch.tensor(np.concatenate(outputs)), torch.tensor(np.concatenate(people)))
    task.net.whitening = unchanged @ matrix
    if task.validate()["score"] < before:
        task.net.whitening = unchanged


def _within_person_whitening(outputs: Tensor, people: Tensor) -> Tensor:
    centres = torch.zeros(int(people.max()) + 1, outputs.shape[1]).index_add(0, people, outputs)
    spreads, axes = torch.linalg.eigh(torch.cov((outputs - centres[people] / people.bincount()[people, None]).T))
    matrix: Tensor = axes * (spreads.clamp(min=0) + _FLOOR * spreads.mean() + 1e-12) ** -_POWER
    return matrix / (outputs @ matrix).square().sum(dim=1).mean().sqrt()
