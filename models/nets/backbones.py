"""Backbones: normalised images (N×3×H×W) in, one feature vector each out."""

from collections.abc import Callable
from itertools import pairwise

import timm
import torch
from timm.models.resnet import BasicBlock, downsample_conv
from torch import Tensor, nn

from curvelens.models.errors import DownloadError, RecipeError


def conv_block(inputs: int, outputs: int, *, stride: int = 1, kernel: int = 3) -> nn.Sequential:
    """Convolution, batch norm and ReLU, which ONNX Runtime fuses into a single int8 kernel."""
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def halving_stage(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(conv_block(inputs, outputs, stride=2), conv_block(outputs, outputs))


class CellNet(nn.Module):
    """A small net made for int8: dense 3×3 convolutions only, with no branch to requantise."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 96, 128)) -> None:
        super().__init__()
        self.stages = nn.Sequential(*(halving_stage(*pair) for pair in pairwise((3, *widths))))

    def forward(self, images: Tensor) -> Tensor:
        maps = self.stages(images)
        # Max pooling keeps a small feature, such as one chromatin dot, that average pooling would dilute.
        return torch.cat([maps.mean((2, 3)), maps.amax((2, 3))], dim=1)


def pruned_resnet50(*, pretrained: bool) -> nn.Module:
    """Build the CIFAR backbone of Baru et al.: ResNet-50 cut after its second stage, and flattened."""
    resnet = timm_model("resnet50.a1_in1k", pretrained=pretrained)
    kept = ("conv1", "bn1", "act1", "maxpool", "layer1", "layer2")
    return nn.Sequential(*map(resnet.get_submodule, kept), nn.Flatten())


def conv4() -> nn.Module:
    """Build Conv-4, the standard few-shot backbone."""
    blocks = (nn.Sequential(conv_block(*pair), nn.MaxPool2d(2)) for pair in pairwise((3, 64, 64, 64, 64)))
    return nn.Sequential(*blocks, nn.Flatten())


def resnet20() -> nn.Module:
    """Build ResNet-20 for 32 × 32 images, the teacher in the distillation experiment of Fang et al. (2021)."""
    blocks = [
        BasicBlock(inputs, outputs, 1)
        if inputs == outputs
        else BasicBlock(inputs, outputs, 2, downsample_conv(inputs, outputs, 1, stride=2))
        for inputs, outputs in pairwise((16, *[16] * 3, *[32] * 3, *[64] * 3))
    ]
    return nn.Sequential(conv_block(3, 16), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def cnn4() -> nn.Module:
    """Build the four-layer student of ResNet-20, with one convolution for each of its stages."""
    blocks = conv_block(3, 16), conv_block(16, 16), conv_block(16, 32, stride=2), conv_block(32, 64, stride=2)
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten())


_BUILT_IN: dict[str, Callable[[], nn.Module]] = {"cellnet": CellNet, "conv4": conv4, "resnet20": resnet20, "cnn4": cnn4}


def build_backbone(name: str, *, pretrained: bool) -> nn.Module:
    if name in _BUILT_IN:
        return _BUILT_IN[name]()
    if name == "resnet50_pruned":
        return pruned_resnet50(pretrained=pretrained)
    if not timm.is_model(name):
        raise RecipeError(f"model.backbone: {name!r} is not {', '.join(_BUILT_IN)}, resnet50_pruned or a timm model.")
    return timm_model(name, pretrained=pretrained)


def timm_model(name: str, *, pretrained: bool) -> nn.Module:
    try:
        return timm.create_model(name, pretrained=pretrained, num_classes=0)
    except Exception as error:  # The hub, its HTTP library and timm share no exception type.
        remedy = "Try again when there is a network, or train from scratch with --set model.backbone=cellnet."
        raise DownloadError(f"The weights of {name} could not be had ({type(error).__name__}). {remedy}") from error


def feature_count(backbone: nn.Module, input_size: tuple[int, int]) -> int:
    try:
        with torch.no_grad():
            count: int = backbone.eval()(torch.zeros(1, 3, *input_size)).shape[1]
    except (AssertionError, RuntimeError) as error:
        raise RecipeError(f"model.input_size: the backbone cannot take {list(input_size)}. {error}") from error
    backbone.train()
    return count
