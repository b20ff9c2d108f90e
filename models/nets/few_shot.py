"""An encoder for classes that it has never seen: a backbone, frozen or not, under a small head into the ball."""

import math
from itertools import pairwise

import torch
from pydantic import Field, PositiveInt
from timm.models import VisionTransformer
from torch import Tensor, nn

from curvelens.models.errors import RecipeError
from curvelens.models.geometry.arrays import norm, unit
from curvelens.models.nets.backbones import build_backbone, conv_block, feature_count
from curvelens.models.nets.colour import FixedColour
from curvelens.models.nets.learned_kernel import Geometry, LearnedKernel
from curvelens.models.nets.tapped_vit import TappedVit
from curvelens.models.validation import Strict

_SUBJECT_POWER, _DETAIL_POWER, _FLOOR = 0.15, 0.35, 0.05
_DETAIL_LENGTH = 0.2
"""Short enough to leave a plain search as it was. A gallery's classifier lengthens it where that helps."""


class Features(Strict):
    """All that decides a frozen backbone's features. `taps` are blocks of a vision transformer, from 1."""

    backbone: str = "vit_small_patch14_dinov2.lvd142m"
    pretrained: bool = True
    input_size: tuple[PositiveInt, PositiveInt] = (224, 224)
    taps: tuple[PositiveInt, ...] = ()


class FewShotArchitecture(Features):
    frozen: bool = True
    detail_size: int = Field(384, ge=1)


class Extractor(nn.Module):
    """Pixels to features: the last layer's, and then those of each tap."""

    def __init__(self, features: Features) -> None:
        super().__init__()
        self.backbone = _backbone(features)
        expected = getattr(self.backbone, "pretrained_cfg", None)
        self.colour = FixedColour(expected["mean"], expected["std"]) if expected else FixedColour()
        self.size = feature_count(self.backbone, features.input_size)
        self.subject_size = self.size // (1 + 2 * len(features.taps))

    def forward(self, pixels: Tensor) -> Tensor:
        features: Tensor = self.backbone(self.colour(pixels))
        return features.float()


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


def _backbone(features: Features) -> nn.Module:
    if features.backbone == "conv4" and not features.taps:
        blocks = (nn.Sequential(conv_block(*pair), nn.MaxPool2d(2)) for pair in pairwise((3, 64, 64, 64, 64)))
        return nn.Sequential(*blocks, nn.Flatten())
    backbone = build_backbone(features.backbone, pretrained=features.pretrained)
    if isinstance(backbone, VisionTransformer) and backbone.num_prefix_tokens == 1 and not backbone.no_embed_class:
        if max(features.taps, default=0) <= len(backbone.blocks):
            return TappedVit(backbone, features.input_size, tuple(sorted(set(features.taps))))
    elif not features.taps:
        return backbone
    raise RecipeError(f"model.taps: {features.backbone} has no such transformer blocks. Set model.taps=[].")
