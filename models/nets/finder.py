"""The cell finder: a small U-Net from a field to the maps of `geometry.cell_maps`."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from curvelens.models.nets.backbones import conv_block, halving_stage
from curvelens.models.nets.colour import FixedColour


class CellFinder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.colour = FixedColour()
        self.to_quarter = nn.Sequential(conv_block(3, 16, stride=2), halving_stage(16, 32))
        self.to_eighth = halving_stage(32, 48)
        self.to_sixteenth = nn.Sequential(halving_stage(48, 64), conv_block(64, 48, kernel=1))
        self.from_eighth = conv_block(48, 32)
        self.from_quarter = nn.Sequential(conv_block(32, 32), nn.Conv2d(32, 4, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        """The served graph."""
        maps = self.raw_maps(pixels)
        return torch.cat([maps[:, :1].sigmoid(), maps[:, 1:]], dim=1)

    def raw_maps(self, pixels: Tensor) -> Tensor:
        """The maps, with nearness as a logit."""
        quarter = self.to_quarter(self.colour(pixels))
        eighth = self.to_eighth(quarter)
        eighth = self.from_eighth(eighth + interpolate(self.to_sixteenth(eighth), scale_factor=2))
        maps: Tensor = self.from_quarter(quarter + interpolate(eighth, scale_factor=2))
        return maps
