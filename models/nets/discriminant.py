"""Linear discriminant analysis (LDA) as a neck. With few images it beats a neck trained by gradient descent."""

import math

import torch
from torch import Tensor, nn

from curvelens.models.geometry.arrays import unit
from curvelens.models.nets.whitening import class_means, rms_length

_DETAIL_LENGTH = 0.6  # The norm of the intermediate layers' features, against 1 for the last layer's. A judgement.


class Discriminant(nn.Module):
    """Outputs the last layer's features at unit length, followed by each class's LDA score.

    The within-class scatter is shrunk by adding the identity times one sample's mean squared deviation.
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
        """Return features scaled to an average variance of about 1 per dimension, as the other necks do."""
        x = self._standardise(features)
        both = torch.cat([unit(x[:, : self.subject_size]), x @ self.axes + self.offsets], dim=1)
        return both * math.sqrt(self.size / 2)

    def fit(self, features: Tensor, labels: Tensor) -> None:
        subject, detail = features.std(dim=0).add(1e-3).tensor_split([self.subject_size])
        self.mean = features.mean(dim=0)
        self.gains = torch.cat([1 / subject.norm().expand_as(subject), _DETAIL_LENGTH / detail / len(detail) ** 0.5])
        x = self._standardise(features).double()
        means = class_means(x, labels, len(self.offsets))
        within = x - means[labels]
        shrunk = within.T @ within + (within.square().sum(dim=1).mean() + 1e-3) * torch.eye(x.shape[1])
        axes = torch.cholesky_solve(means.T, torch.linalg.cholesky(shrunk))
        offsets = -(means * axes.T).sum(dim=1) / 2
        axes, offsets = axes - axes.mean(dim=1, keepdim=True), offsets - offsets.mean()
        length = rms_length(x @ axes + offsets) + 1e-9
        self.axes, self.offsets = (axes / length).float(), (offsets / length).float()

    def _standardise(self, features: Tensor) -> Tensor:
        return unit((features - self.mean) * self.gains)
