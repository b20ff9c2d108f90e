"""The networks that score a cell in its field. Each embeds it on the sphere, and classifies it there by angle."""

import math
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from curvelens.models.geometry import sphere
from curvelens.models.losses.heads import build_head
from curvelens.models.nets.backbones import CellNet, feature_count, timm_model
from curvelens.models.nets.colour import FixedColour

_EMBEDDING_SIZE = 127  # The projection adds one.
_SCALE = 10.0


class CellScorer(nn.Module):
    """Gives `logits` for the classes and then the stages, and the `embedding`."""

    def __init__(self, backbone: nn.Module, side: int, classes: int, stages: int) -> None:
        super().__init__()
        self.colour, self.backbone = FixedColour(), backbone
        self.neck = nn.Sequential(
            nn.Linear(feature_count(backbone, (side, side)), _EMBEDDING_SIZE, bias=False),
            nn.BatchNorm1d(_EMBEDDING_SIZE, affine=False),
        )
        self.head = build_head("cosface", _EMBEDDING_SIZE + 1, classes + stages, scale=_SCALE, margin=0)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features = self.backbone(self.colour(pixels))
        with torch.autocast(pixels.device.type, enabled=False):
            points = sphere.project(self.neck(features.float()) / math.sqrt(_EMBEDDING_SIZE))
            return self.head(points), points


class PooledBackbone(nn.Module):
    """The first `depth` blocks or stages of a pretrained timm model, pooled by their mean and their maximum.

    The maximum keeps a small sign, such as one chromatin dot, that the mean would dilute.
    """

    def __init__(self, name: str, side: int, depth: int, *, pretrained: bool) -> None:
        super().__init__()
        self.side, self.depth = side, depth
        net: Any = timm_model(name, pretrained=pretrained)  # timm's models share methods, but no base class.
        if hasattr(net, "patch_embed"):
            net.set_input_size((side, side))
        net.prune_intermediate_layers([depth - 1], prune_norm=False)
        self.net: Any = net

    def forward(self, images: Tensor) -> Tensor:
        images = interpolate(images, (self.side, self.side), mode="bilinear")
        (maps,) = self.net.forward_intermediates(
            images, indices=[self.depth - 1], norm=True, stop_early=True, intermediates_only=True
        )
        return torch.cat([maps.mean((2, 3)), maps.amax((2, 3))], dim=1)


def scorer_backbone(name: str, side: int, depth: int, *, pretrained: bool) -> nn.Module:
    return PooledBackbone(name, side, depth, pretrained=pretrained) if timm.is_model(name) else CellNet()
