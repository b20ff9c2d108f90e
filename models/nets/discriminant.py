"""A neck that is fitted in closed form. With few photos it beats one that is trained by train_step."""

import math

import torch
from torch import Tensor, nn

from curvelens.models.geometry.arrays import unit

_DETAIL_LENGTH = 0.6


class Discriminant(nn.Module):
    """Gives what a photo shows, at unit length, and beside it each class's linear discriminant score.

    The spread within classes is shrunk towards a sphere, by as much as one photo's worth in every direction.
    """

    mean: Tensor
    gains: Tensor
    axes: Tensor
    offsets: Tensor

    def __init__(self, features: int, subject_size: int, classes: int) -> None:
        super().__init__()
        self.subject_size, self.size = subject_size, subject_size + classes
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("gains", torch.ones(features))
        self.register_buffer("axes", torch.zeros(features, classes))
        self.register_buffer("offsets", torch.zeros(classes))

    def forward(self, features: Tensor) -> Tensor:
        """At unit variance in each dimension, like any other neck's."""
        x = self._evened(features)
        both = torch.cat([unit(x[:, : self.subject_size]), x @ self.axes + self.offsets], dim=1)
        return both * math.sqrt(self.size / 2)

    def fit(self, features: Tensor, labels: Tensor) -> None:
        subject, detail = features.std(dim=0).add(1e-3).tensor_split([self.subject_size])
        self.mean = features.mean(dim=0)
        self.gains = torch.cat([1 / subject.norm().expand_as(subject), _DETAIL_LENGTH / detail / len(detail) ** 0.5])
        x, counts = self._evened(features).double(), labels.bincount(minlength=len(self.offsets)).clamp(min=1)
        means = x.new_zeros(len(counts), x.shape[1]).index_add(0, labels, x) / counts[:, None]
        within = x - means[labels]
        shrunk = within.T @ within + (within.square().sum(dim=1).mean() + 1e-3) * torch.eye(x.shape[1])
        axes = torch.cholesky_solve(means.T, torch.linalg.cholesky(shrunk))
        offsets = -(means * axes.T).sum(dim=1) / 2
        axes, offsets = axes - axes.mean(dim=1, keepdim=True), offsets - offsets.mean()
        length = (x @ axes + offsets).square().sum(dim=1).mean().sqrt() + 1e-9
        self.axes, self.offsets = (axes / length).float(), (offsets / length).float()

    def _evened(self, features: Tensor) -> Tensor:
        return unit((features - self.mean) * self.gains)
