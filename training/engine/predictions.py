"""What a trained model makes of the images that it did not learn from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from curvelens.models.geometry.kernels import Kernel
from curvelens.training.data.disk_array import Inputs, in_batches
from curvelens.training.engine.device import autocast

_IMAGES, _FEATURES = 64, 2048

MOST_HELD_OUT = 2000


@dataclass(frozen=True)
class Predictions:
    """`truth` and `answers` are indices in `names`. With a `kernel`, `points` are its own."""

    names: Sequence[str]
    paths: Sequence[Path]
    points: NDArray[np.float32]
    truth: NDArray[np.int64]
    answers: NDArray[np.int64]
    confidence: NDArray[np.floating]
    kernel: Kernel | None = None
    method: str = "An answer is the model's likeliest label."

    @classmethod
    def by_nearest(
        cls, labels: Sequence[str], paths: Sequence[Path], points: NDArray[np.float32], kernel: Kernel
    ) -> Predictions:
        """For a model with no labels of its own. `labels` has one for each image."""
        kept = slice(None, None, -(-len(points) // MOST_HELD_OUT))
        names, truth = np.unique(labels[kept], return_inverse=True)
        logits = kernel.logits(points[kept], points[kept])
        np.fill_diagonal(logits, -np.inf)
        answers, method = truth[logits.argmax(axis=1)], "An answer is the label of the nearest other held-out image."
        return cls(names.tolist(), paths[kept], points[kept], truth, answers, logits.max(axis=1), kernel, method)


@torch.no_grad()
def predict(model: nn.Module, work: Callable[[Tensor], Tensor], inputs: Inputs) -> NDArray[np.float32]:
    """`work` runs where `model` lies."""
    device = next(model.parameters()).device
    batches = in_batches(inputs, _IMAGES if inputs.dtype == np.uint8 else _FEATURES)
    with autocast(device):
        return np.concatenate([work(torch.tensor(each, device=device)).float().numpy(force=True) for each in batches])
