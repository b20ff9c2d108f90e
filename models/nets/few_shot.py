"""The few-shot encoder: a frozen or trained backbone, and a small head that maps its features into the ball."""

import math
from typing import Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from curvelens.models.geometry.arrays import norm, unit
from curvelens.models.losses.learned_kernel import Geometry, LearnedKernel
from curvelens.models.nets.extractor import Extractor, Features
from curvelens.models.nets.whitening import class_means, rms_length, whitening_matrix

# Chosen on development classes, apart from those that are reported: see "New classes" in docs/results.md.
_SUBJECT_POWER, _DETAIL_POWER, _FLOOR = 0.15, 0.35, 0.05
_DETAIL_LENGTH = 0.2  # Small enough to leave search rankings alone. A gallery's classifier scales it up if that helps.


class FewShotArchitecture(Features):
    """A few-shot `[model]` section. The `usual` head whitens frozen features, and batch-normalises trained ones."""

    frozen: bool = True
    head: Literal["usual", "linear", "none"] = "usual"
    embedding_size: PositiveInt = Field(128, description="Of a linear head.")
    detail_size: int = Field(384, ge=1)


class Whitening(nn.Module):
    """A fitted PCA whitening with a learnable gain on each axis. It starts as the identity."""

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
        """Whiten the covariance of `deviations` by `power`, and scale so that `x` maps to about unit length."""
        matrix = whitening_matrix((deviations * scales).double(), power, _FLOOR, len(self.log_gains))
        axes = (matrix.flip(1).float().T * scales).T
        self.mean = x.mean(dim=0)
        self.axes = axes / rms_length((x - self.mean) @ axes)

    def reset(self) -> None:
        self.mean, self.axes = torch.zeros_like(self.mean), torch.eye(*self.axes.shape, device=self.axes.device)
        self.log_gains.data.zero_()


class FrozenHead(nn.Module):
    """Whitens the last layer's features (`subject`) and the intermediate layers' (`detail`), and joins them."""

    def __init__(self, size: int, subject_size: int, detail_size: int) -> None:
        super().__init__()
        self.subject_size = subject_size
        self.subject = Whitening(subject_size, subject_size)
        rest = size - subject_size
        self.detail = Whitening(rest, min(detail_size, rest)) if rest else None

    def forward(self, features: Tensor) -> Tensor:
        subject: Tensor = unit(self.subject(unit(features[:, : self.subject_size])))
        if self.detail is None:
            return subject
        detail = self.detail(features[:, self.subject_size :])
        return torch.cat([subject, _DETAIL_LENGTH * detail / norm(detail).sqrt()], dim=1)

    @torch.no_grad()
    def fit(self, features: Tensor, classes: Tensor) -> None:
        subject, detail = unit(features[:, : self.subject_size]), features[:, self.subject_size :]
        self.subject.fit(subject, subject - class_means(subject, classes)[classes], _SUBJECT_POWER)
        if self.detail:
            self.detail.fit(detail, detail, _DETAIL_POWER, 1 / (detail.std(dim=0) + 1e-6))


class TrainedHead(nn.BatchNorm1d):
    """Batch-normalises a trained backbone's features, to centre them on the origin at about unit length."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input) / math.sqrt(self.num_features)


class FewShotEncoder(nn.Module):
    """The exported encoder. With a frozen backbone, only `head` and `space` are trained and checkpointed."""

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
