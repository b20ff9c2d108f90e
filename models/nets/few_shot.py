"""An encoder for classes that it has never seen: a backbone, frozen or not, under a small head into the ball."""

import math
from typing import Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from curvelens.models.geometry.arrays import norm, unit
from curvelens.models.losses.learned_kernel import Geometry, LearnedKernel
from curvelens.models.nets.extractor import Extractor, Features

_SUBJECT_POWER, _DETAIL_POWER, _FLOOR = 0.15, 0.35, 0.05
_DETAIL_LENGTH = 0.2
"""Short enough to leave a plain search as it was. A gallery's classifier lengthens it where that helps."""


class FewShotArchitecture(Features):
    """The `usual` head whitens a frozen backbone's features, and centres those of one that is trained."""

    frozen: bool = True
    head: Literal["usual", "linear", "none"] = "usual"
    embedding_size: PositiveInt = Field(128, description="Of a linear head.")
    detail_size: int = Field(384, ge=1)


class Whitening(nn.Module):
    """A fitted turn onto the main axes, and a learned gain along each. It starts as no change at all."""

    mean: Tensor
    axes: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("axes", torch.eye(inputs, outputs))
        self.log_gains = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) @ self.axes * self.log_gains.exp()

    def fit(self, x: Tensor, deviations: Tensor, power: float, scales: Tensor | float = 1.0) -> None:
        """Shrink each main axis of `deviations` by a `power` of its variance, and give `x` about unit length."""
        variances, axes = torch.linalg.eigh(torch.cov((deviations * scales).T.double()))
        variances, axes = variances.flip(0)[: len(self.log_gains)].clamp(min=0), axes.flip(1)[:, : len(self.log_gains)]
        turned = ((axes * (variances + _FLOOR * variances.mean() + 1e-12) ** -power).float().T * scales).T
        self.mean = x.mean(dim=0)
        self.axes = turned / ((x - self.mean) @ turned).square().sum(dim=1).mean().sqrt()

    def reset(self) -> None:
        self.mean, self.axes = torch.zeros_like(self.mean), torch.eye(*self.axes.shape, device=self.axes.device)
        self.log_gains.data.zero_()


class FrozenHead(nn.Module):
    """What a photo shows, at unit length, and beside it the photo's detail. It is small, so as to suit any subject."""

    def __init__(self, size: int, subject_size: int, detail_size: int) -> None:
        super().__init__()
        self.subject_size = subject_size
        self.subject = Whitening(subject_size, subject_size)
        self.detail = (
            Whitening(size - subject_size, min(detail_size, size - subject_size)) if size > subject_size else None
        )

    def forward(self, features: Tensor) -> Tensor:
        subject: Tensor = unit(self.subject(unit(features[:, : self.subject_size])))
        if self.detail is None:
            return subject
        detail = self.detail(features[:, self.subject_size :])
        return torch.cat([subject, _DETAIL_LENGTH * detail / norm(detail).sqrt()], dim=1)

    @torch.no_grad()
    def fit(self, features: Tensor, classes: Tensor) -> None:
        subject, detail = unit(features[:, : self.subject_size]), features[:, self.subject_size :]
        sums = torch.zeros(int(classes.max()) + 1, self.subject_size).index_add(0, classes, subject)
        self.subject.fit(subject, subject - sums[classes] / classes.bincount()[classes, None], _SUBJECT_POWER)
        if self.detail:
            self.detail.fit(detail, detail, _DETAIL_POWER, 1 / (detail.std(dim=0) + 1e-6))


class TrainedHead(nn.BatchNorm1d):
    """Centres a backbone that is being trained on the ball's origin, at about unit length."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input) / math.sqrt(self.num_features)


class FewShotEncoder(nn.Module):
    """The served graph. A frozen backbone is not part of what is trained and checkpointed: `head` and `space` are."""

    output_names = ("embedding",)

    def __init__(self, extractor: Extractor, head: nn.Module, geometry: Geometry) -> None:
        super().__init__()
        self.backbone, self.head, self.space = extractor, head, LearnedKernel(geometry)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.space.kernel.embed(self.points(self.backbone(pixels)))

    def points(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):  # Geometry needs float32.
            points: Tensor = self.space.kernel.points(self.head(features))
        return points


def build_head(architecture: FewShotArchitecture, extractor: Extractor) -> nn.Module:
    if architecture.head == "none":
        return nn.Identity()
    if architecture.head == "linear":
        size = architecture.embedding_size
        return nn.Sequential(nn.Linear(extractor.size, size, bias=False), TrainedHead(size, affine=False))
    if architecture.frozen:
        return FrozenHead(extractor.size, extractor.subject_size, architecture.detail_size)
    return TrainedHead(extractor.size, affine=False)
