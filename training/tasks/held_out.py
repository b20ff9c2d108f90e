"""What a trained model makes of the images that it did not learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from curvelens.models.geometry.kernels import Kernel

MOST_HELD_OUT = 2000


@dataclass(frozen=True)
class HeldOut:
    """`truth` and `answers` are places in `names`. With a `kernel`, `points` are its own."""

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
    ) -> HeldOut:
        """For a model with no labels of its own. `labels` has one for each image."""
        kept = slice(None, None, -(-len(points) // MOST_HELD_OUT))
        names, truth = np.unique(labels[kept], return_inverse=True)
        logits = kernel.logits(points[kept], points[kept])
        np.fill_diagonal(logits, -np.inf)
        answers, method = truth[logits.argmax(axis=1)], "An answer is the label of the nearest other held-out image."
        return cls(names.tolist(), paths[kept], points[kept], truth, answers, logits.max(axis=1), kernel, method)
