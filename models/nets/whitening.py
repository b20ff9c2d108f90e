"""PCA whitening, and the class statistics that it and linear discriminant analysis are fitted from."""

import torch
from torch import Tensor


def whitening_matrix(deviations: Tensor, power: float, floor: float, size: int | None = None) -> Tensor:
    """Return the `size` top principal axes as columns, by rising variance, each scaled by variance^−`power`.

    A power of ½ whitens fully. `floor` times the mean variance is added first, so that noise is not amplified.
    """
    variances, axes = torch.linalg.eigh(torch.cov(deviations.T))
    top = slice(-size if size else None, None)
    variances = variances[top].clamp(min=0)
    matrix: Tensor = axes[:, top] * (variances + floor * variances.mean() + 1e-12) ** -power
    return matrix


def class_means(x: Tensor, labels: Tensor, classes: int = 0) -> Tensor:
    """Return the mean row of each class, for at least `classes` classes. An empty class gets zeros."""
    counts = labels.bincount(minlength=classes).clamp(min=1)
    return x.new_zeros(len(counts), x.shape[1]).index_add(0, labels, x) / counts[:, None]


def rms_length(x: Tensor) -> Tensor:
    return x.square().sum(dim=1).mean().sqrt()
