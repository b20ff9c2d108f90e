"""The cell detector: a small U-Net from a field to the maps that `serving.malaria.fields.heatmaps` decodes."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from curvelens.models.nets.backbones import conv_block, halving_stage
from curvelens.models.nets.colour import FixedColour


class CellDetector(nn.Module):
    """Its six maps are: red cells' centres, two offsets, the log diameter, all objects' centres, and thick film."""

    def __init__(self) -> None:
        super().__init__()
        self.colour = FixedColour()
        self.to_quarter = nn.Sequential(conv_block(3, 24, stride=2), halving_stage(24, 40))
        self.to_eighth = halving_stage(40, 64)
        self.to_sixteenth = nn.Sequential(halving_stage(64, 96), conv_block(96, 96), conv_block(96, 64, kernel=1))
        self.from_eighth = conv_block(64, 40)
        self.from_quarter = nn.Sequential(conv_block(40, 40), nn.Conv2d(40, 6, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        """Run the served graph."""
        maps = self.raw_maps(pixels)
        return torch.cat([maps[:, :1].sigmoid(), maps[:, 1:4], maps[:, 4:].sigmoid()], dim=1)

    def raw_maps(self, pixels: Tensor) -> Tensor:
        """Give the maps, with each probability as a logit."""
        quarter = self.to_quarter(self.colour(pixels))
        eighth = self.to_eighth(quarter)
        eighth = self.from_eighth(eighth + interpolate(self.to_sixteenth(eighth), scale_factor=2))
        maps: Tensor = self.from_quarter(quarter + interpolate(eighth, scale_factor=2))
        return maps
