"""The first layer of every graph: `uint8` pixels (N×H×W×3) to normalised images (N×3×H×W)."""

import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

_EXACT_TOTAL = 60_000  # Times the brightest pixel, this stays below 2²⁴.


class FixedColour(nn.Module):
    """Standardise each channel with constants, as pretrained backbones expect."""

    mean: Tensor
    deviation: Tensor

    def __init__(
        self, mean: tuple[float, ...] = IMAGENET_DEFAULT_MEAN, deviation: tuple[float, ...] = IMAGENET_DEFAULT_STD
    ) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("deviation", 255 * torch.tensor(deviation).view(3, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.deviation


class RelativeColour(nn.Module):
    """Colour relative to the middle of the image, which cancels the lamp, the exposure and the cell's own stain."""

    weights: Tensor

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        rows, columns = (torch.exp(-0.5 * (torch.linspace(-1, 1, side) / 0.35) ** 2) for side in size)
        weights = torch.outer(rows, columns)
        # Whole numbers sum exactly in any order. Else the order, and so an int8 answer, would depend on the batch.
        self.register_buffer("weights", (weights / weights.sum() * _EXACT_TOTAL).floor())

    def forward(self, pixels: Tensor) -> Tensor:
        images = pixels.permute(0, 3, 1, 2).float() + 16  # Or noise would fill a channel that the stain blacks out.
        middle = (images * self.weights).sum((2, 3), keepdim=True) / self.weights.sum()
        return (images / middle).clamp(max=2) - 1
