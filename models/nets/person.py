"""The person re-identification encoder: a ResNet with instance norm, GeM-pooled stripes and BNNecks."""

import math
from typing import Any, Literal

import timm
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from timm.models import ResNet
from torch import Tensor, nn
from torch.nn.functional import batch_norm, instance_norm

from curvelens.models.errors import RecipeError
from curvelens.models.geometry.arrays import norm
from curvelens.models.losses.learned_kernel import Geometry, KernelHead, LearnedKernel
from curvelens.models.nets.backbones import conv_block, timm_model
from curvelens.models.nets.colour import FixedColour
from curvelens.models.validation import Strict

_GEM_POWER = 3  # The customary exponent of generalised-mean (GeM) pooling.


class PersonArchitecture(Strict):
    backbone: str = "resnet18.tv_in1k"
    pretrained: bool = True
    input_size: tuple[PositiveInt, PositiveInt] = (192, 96)
    frozen: bool = False
    stages: Literal[3, 4] = 3
    last_stride: Literal[1, 2] = 1
    instance_norm: bool = True
    stripes: NonNegativeInt = 2
    embedding_size: int = Field(512, ge=16)
    mirror: bool = True
    length_power: float = Field(0.25, ge=0, le=1)

    @property
    def part_sizes(self) -> list[int]:
        """The embedding size of the whole body and of each stripe. The stripes share half of the total."""
        stripes = [self.embedding_size // 2 // self.stripes for _ in range(self.stripes)]
        return [self.embedding_size - sum(stripes), *stripes]


class PersonEncoder(nn.Module):
    output_names = ("embedding",)
    whitening: Tensor

    def __init__(self, architecture: PersonArchitecture, geometry: Geometry, people: int) -> None:
        super().__init__()
        self.architecture = architecture
        self.backbone = _resnet(architecture)
        self.colour = FixedColour(self.backbone.pretrained_cfg["mean"], self.backbone.pretrained_cfg["std"])  # type: ignore[index, arg-type]
        self.necks = nn.ModuleList(_neck(self.backbone.num_features, size) for size in architecture.part_sizes)
        self.register_buffer("whitening", torch.eye(architecture.embedding_size), persistent=False)  # Set at export.
        self.space = LearnedKernel(geometry)
        self.heads = nn.ModuleList(KernelHead(size, people) for size in architecture.part_sizes)

    def forward(self, pixels: Tensor) -> Tensor:
        """Return the embeddings. This is the graph that is exported."""
        kernel = self.space.kernel
        return kernel.embed(kernel.points(self.outputs(self.views(pixels))))

    def views(self, pixels: Tensor) -> Tensor:
        """Return N × views × regions × channels: the pooled features of each crop and, with `mirror`, its flip."""
        views = [pixels, pixels.flip(2)] if self.architecture.mirror else [pixels]
        regions: Tensor = self.regions(torch.cat(views)).unflatten(0, (len(views), -1))
        return regions.transpose(0, 1)

    def regions(self, pixels: Tensor) -> Tensor:
        """GeM-pool the backbone's feature maps over the whole body and over each horizontal stripe."""
        maps = self.backbone.forward_features(self.colour(pixels))
        with torch.autocast(pixels.device.type, enabled=False):  # Geometry needs float32.
            rows = (maps.float() ** _GEM_POWER).mean(3)
            height, count = rows.shape[2], self.architecture.stripes
            stripes = [rows[..., at * height // count : math.ceil((at + 1) * height / count)] for at in range(count)]
            pooled = torch.stack([region.mean(2) for region in (rows, *stripes)], dim=1)
            return (pooled + 1e-9) ** (1 / _GEM_POWER)

    def parts(self, regions: Tensor) -> list[Tensor]:
        """Return a vector of about unit length for each region."""
        with torch.autocast(regions.device.type, enabled=False):
            sized = enumerate(zip(self.necks, self.architecture.part_sizes, strict=True))
            return [neck(regions[:, at]) / math.sqrt(size) for at, (neck, size) in sized]

    def outputs(self, views: Tensor) -> Tensor:
        """Return the vectors that enter the ball: the parts, joined, averaged over the views and whitened."""
        each = join_parts(self.parts(views.flatten(0, 1))).unflatten(0, (-1, views.shape[1]))
        with torch.autocast(views.device.type, enabled=False):
            return self.compress_norms(each.mean(dim=1) @ self.whitening)

    def compress_norms(self, x: Tensor) -> Tensor:
        """Raise each norm to `length_power`, which moves it towards 1. A short vector would be near everyone."""
        scaled: Tensor = x * norm(x) ** (self.architecture.length_power - 1)
        return scaled


class Views(nn.Module):
    """The encoder's backbone and pooling as one module, whose outputs are cached when it is frozen."""

    def __init__(self, encoder: PersonEncoder) -> None:
        super().__init__()
        self.backbone, self.colour, self._views = encoder.backbone, encoder.colour, encoder.views

    def forward(self, pixels: Tensor) -> Tensor:
        return self._views(pixels)


def join_parts(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts, dim=1) / math.sqrt(len(parts))


class InstanceNorm(nn.Module):
    """Instance normalisation, which removes each image's contrast and colour cast, and so its camera's style."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        # Start near the scale and mean of the activations that the next pretrained layers expect. Judgements.
        self.weight = nn.Parameter(torch.full((channels,), 0.5))
        self.bias = nn.Parameter(torch.full((channels,), 0.2))

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training:
            return instance_norm(maps, weight=self.weight, bias=self.bias)
        # Computed as a batch norm over images × channels, for which torch has a much faster CPU kernel.
        images, channels, height, width = maps.shape
        stacked = maps.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
        normed = batch_norm(stacked, None, None, self.weight.repeat(images), self.bias.repeat(images), True)
        apart = normed.permute(0, 2, 3, 1).reshape(height, width, images, channels)
        return apart.permute(2, 0, 1, 3).contiguous().permute(0, 3, 1, 2)


def _resnet(architecture: PersonArchitecture) -> ResNet:
    name = architecture.backbone
    resnet = timm.is_model(name) and timm_model(name, pretrained=architecture.pretrained)
    if not isinstance(resnet, ResNet):
        raise RecipeError(f"model.backbone: {name!r} is not one of timm's ResNets.")
    stages: list[dict[str, Any]] = resnet.feature_info[1:]
    if architecture.stages == 3:
        # The last stage is the costliest and the most specific to ImageNet. The time is better spent on resolution.
        channels = stages[2]["num_chs"]
        resnet.layer4, resnet.num_features = conv_block(channels, 2 * channels, kernel=1), 2 * channels
    elif architecture.last_stride == 1:
        for layer in resnet.get_submodule("layer4.0").modules():
            if isinstance(layer, nn.Conv2d | nn.AvgPool2d):
                layer.stride = (1, 1)
            if isinstance(layer, nn.AvgPool2d):
                layer.kernel_size = 1
    for stage in stages[:2] if architecture.instance_norm else ():
        *_, block = resnet.get_submodule(stage["module"]).children()
        last_activation = "act3" if hasattr(block, "act3") else "act2"
        setattr(block, last_activation, nn.Sequential(InstanceNorm(stage["num_chs"]), nn.ReLU()))
    return resnet


def _neck(features: int, size: int) -> nn.Sequential:
    """BNNeck: the last norm centres the points on the ball's origin."""
    return nn.Sequential(
        nn.BatchNorm1d(features), nn.Linear(features, size, bias=False), nn.BatchNorm1d(size, affine=False)
    )
