"""Batched inference with a torch model, and its predictions on held-out images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from curvelens.models.geometry.kernels import Kernel
from curvelens.training.data.disk_array import Inputs, in_batches, stride
from curvelens.training.engine.device import autocast

_IMAGE_BATCH, _FEATURE_BATCH = 64, 2048
MOST_HELD_OUT = 2000  # Bounds the report's cost, which is quadratic.


@dataclass(frozen=True)
class Predictions:
    """Predictions for the report. `truth` and `answers` index `names`, and `points` are in `kernel`'s space."""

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
        """Predict by leave-one-out nearest neighbour, for a model that has no classification head."""
        kept = stride(len(points), MOST_HELD_OUT)
        names, truth = np.unique(labels[kept], return_inverse=True)
        logits = kernel.logits(points[kept], points[kept])
        np.fill_diagonal(logits, -np.inf)
        answers, method = truth[logits.argmax(axis=1)], "An answer is the label of the nearest other held-out image."
        return cls(names.tolist(), paths[kept], points[kept], truth, answers, logits.max(axis=1), kernel, method)


@torch.no_grad()
def predict(model: nn.Module, forward: Callable[[Tensor], Tensor], inputs: Inputs) -> NDArray[np.float32]:
    """Apply `forward` to the inputs in batches, on the device that holds `model`."""
    device = next(model.parameters()).device
    batches = in_batches(inputs, _IMAGE_BATCH if inputs.dtype == np.uint8 else _FEATURE_BATCH)
    with autocast(device):
        return np.concatenate(
            [forward(torch.tensor(each, device=device)).float().numpy(force=True) for each in batches]
        )
