"""Random stains, optics and poses for batches of optical density, made on the training device.

A view is split into haemoglobin and the rest, such as parasites and platelets, and each part is stained anew. So the
colour of a lab's red cells says nothing about what a parasite looks like there.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import interpolate

_THICKEST = 1.6  # In cells. What is denser than two overlapping cells nearly are is taken for stain.


@dataclass(frozen=True)
class Draws:
    """Random numbers for a batch of views, each of the shape N × channels × 1 × 1."""

    count: int
    device: torch.device

    def uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return torch.empty(self.count, channels, 1, 1, device=self.device).uniform_(low, high)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def normal(self, deviation: float, channels: int = 1) -> Tensor:
        return torch.empty(self.count, channels, 1, 1, device=self.device).normal_(0, deviation)

    def chance(self, probability: float) -> Tensor:
        return self.uniform(0, 1) < probability

    def poses(self, step: Tensor, stretch: Tensor) -> Tensor:
        """Draw N × 2 × 2 matrices that turn and mirror. A view's pixel spans `step` pixels of its field."""
        mirror = torch.where(self.chance(0.5), 1.0, -1.0)
        scales = torch.cat([step * stretch * mirror, step / stretch], dim=1).flatten(1)
        return self._turns() @ torch.diag_embed(scales) @ self._turns()

    def _turns(self) -> Tensor:
        angle = self.uniform(0, 2 * math.pi).flatten()
        return torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1).view(-1, 2, 2)


def thickness(density: Tensor, cell: Tensor) -> Tensor:
    """Estimate, for each pixel, how many red cells lie there: the most of their colour that its density can hold."""
    return ((density + 0.03) / (cell + 0.03)).amin(dim=1, keepdim=True).clamp(0, _THICKEST)


def inclusions(density: Tensor, cell: Tensor) -> Tensor:
    """Take one red cell's density away, which leaves what lies in or on the cell."""
    return density - thickness(density, cell).clamp(max=1.05) * cell


def redyed(density: Tensor, draws: Draws, *, chance: float) -> Tensor:
    """Turn the hue between magenta and blue, over which Giemsa stains range. What is grey stays grey."""
    angle = draws.uniform(math.radians(-20), math.radians(65)) * draws.chance(chance)
    grey = density.mean(1, True)
    quarter_turned = (density.roll(-1, dims=1) - density.roll(1, dims=1)) / math.sqrt(3)
    return grey + (density - grey) * angle.cos() + quarter_turned * angle.sin()


def mottled(density: Tensor, cell: Tensor, draws: Draws) -> Tensor:
    """Give some views' red cells a grain or the bumps of crenation, so that texture alone is no sign of a parasite."""
    noise = blurred(torch.randn_like(density[:, :1]), draws.log_uniform(0.6, 3))
    depth = draws.uniform(0.03, 0.2) * draws.chance(0.35)
    return density + thickness(density, cell).clamp(max=1) * cell * depth * noise / noise.std((2, 3), keepdim=True)


def as_dirt(density: Tensor, draws: Draws) -> Tensor:
    """Keep only the small marks, without their colour: as dust, or as a bright and dark refractile artefact."""
    marks = density.mean(1, True)
    marks = (marks - blurred(marks, draws.uniform(2.5, 5))).clamp(min=0)
    glint = marks.roll((2, 1), dims=(2, 3)) * draws.uniform(0.6, 1.6) * draws.chance(0.6)
    tint = torch.cat([draws.uniform(0.7, 1.05), draws.uniform(1, 1), draws.uniform(0.9, 1.3)], dim=1)
    return (marks - glint) * tint * draws.log_uniform(0.7, 2)


def restained(density: Tensor, cell: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """Return the views in a random stain, and the density of a red cell in it."""
    hue = torch.cat([draws.uniform(0.2, 1.3), draws.uniform(1, 1), draws.uniform(0.3, 1.15)], dim=1)
    new_cell = torch.where(draws.chance(0.5), hue * draws.log_uniform(0.18, 1.7), cell * draws.normal(0.12, 3).exp())
    cells = thickness(density, cell)
    # In a darker stain the rest darkens nearly as much, or a ring would vanish and its label would be false.
    change = new_cell.mean(1, True) / cell.mean(1, True)
    strength = change ** torch.where(change > 1, draws.uniform(0.7, 1), draws.uniform(0.2, 1)) * draws.log_uniform(
        0.85, 1.6
    )
    density = cells * new_cell + strength * redyed(density - cells * cell, draws, chance=0.5)
    # The camera's colour matrix and its saturation act on both parts alike.
    camera = torch.eye(3, device=draws.device) + draws.normal(0.07, 9).view(-1, 3, 3)
    camera = torch.lerp(camera.mean(1, True), camera, draws.log_uniform(0.6, 1.4)[:, 0])
    density, new_cell = (torch.einsum("nij,njhw->nihw", camera, each) for each in (density, new_cell))
    return density, new_cell.clamp(min=0.08)


def degraded(density: Tensor, draws: Draws, *, most_blur: float) -> Tensor:
    """Add defocus, a camera's sharpening, smeared colour, uneven light and noise."""
    density = blurred(density, 0.2 + most_blur * draws.uniform(0, 1) ** 2)
    soft = blurred(density, draws.uniform(0.8, 2))
    grey, soft_grey = density.mean(1, True), soft.mean(1, True)
    colour = torch.where(draws.chance(0.35), soft - soft_grey, density - grey)
    density = grey + (grey - soft_grey) * draws.uniform(0, 1.5) * draws.chance(0.3) + colour
    side = density.shape[-1]
    shading = draws.normal(0.04, 4).view(-1, 1, 2, 2) + draws.normal(0.015, 12).view(-1, 3, 2, 2)
    coarse = torch.randn(draws.count, 3, side // 3, side // 3, device=draws.device) * draws.uniform(0, 0.15) ** 2
    density = density + torch.randn_like(grey) * draws.uniform(0, 0.18) ** 2
    stretch = interpolate(torch.eye(2, device=draws.device)[None], side, mode="linear")[0]
    grains = interpolate(torch.eye(side // 3, device=draws.device)[None], side, mode="linear")[0]
    return density + stretch.T @ shading @ stretch + grains.T @ coarse @ grains


def blurred(images: Tensor, sigma: Tensor) -> Tensor:
    """Blur each square image with a Gaussian of its own width, as two matrix products."""
    steps = torch.arange(images.shape[-1], device=images.device)
    kernels = torch.softmax(-0.5 * ((steps[:, None] - steps) / sigma.view(-1, 1, 1, 1)) ** 2, dim=-1)
    return kernels @ images @ kernels.mT


def to_pixels(levels: Tensor) -> Tensor:
    """Round N × 3 × H × W levels into the `uint8` layout that graphs take."""
    return levels.round().clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1).contiguous()
