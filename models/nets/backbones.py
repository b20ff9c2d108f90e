"""Backbones: normalised images (N×3×H×W) in, one feature vector each out."""

from itertools import pairwise

import timm
import torch
from torch import Tensor, nn

from curvelens.models.errors import RecipeError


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
        # The maximum keeps a small sign, such as one chromatin dot, that the mean would dilute.
        return torch.cat([maps.mean((2, 3)), maps.amax((2, 3))], dim=1)


def pruned_resnet50(*, pretrained: bool) -> nn.Module:
    """The stereographic paper's CIFAR backbone: ResNet-50 cut after its second stage, and flattened."""
    resnet = timm.create_model("resnet50.a1_in1k", pretrained=pretrained)
    kept = ("conv1", "bn1", "act1", "maxpool", "layer1", "layer2")
    return nn.Sequential(*map(resnet.get_submodule, kept), nn.Flatten())


def build_backbone(name: str, *, pretrained: bool) -> nn.Module:
    if name == "cellnet":
        return CellNet()
    if name == "resnet50_pruned":
        return pruned_resnet50(pretrained=pretrained)
    if not timm.is_model(name):
        raise RecipeError(f"model.backbone: {name!r} is not cellnet, resnet50_pruned or the name of a timm model.")
    return timm.create_model(name, pretrained=pretrained, num_classes=0)


def feature_count(backbone: nn.Module, input_size: tuple[int, int]) -> int:
    with torch.no_grad():
        count: int = backbone.eval()(torch.zeros(1, 3, *input_size)).shape[1]
    backbone.train()
    return count
