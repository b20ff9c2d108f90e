"""A kernel with learnable ξ and α, and the kernel softmax of Fang, Harandi and Petersson (2021)."""

import math
from dataclasses import replace

import torch
from pydantic import Field, PositiveFloat, model_validator
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

from curvelens.models.geometry.kernels import KERNELS, Entry, Kernel, KernelName
from curvelens.models.validation import Strict


class Geometry(Strict):
    """A recipe's `[geometry]` section. `xi` and `alpha` are initial values, and suit outputs of about unit length."""

    kernel: KernelName = "rbf"
    curvature: float = Field(0.25, gt=0, le=10)
    entry: Entry = "clip"
    xi: PositiveFloat = 8.0
    alpha: PositiveFloat = 0.75
    learned: bool = True

    @model_validator(mode="after")
    def _stays_positive_definite(self) -> Geometry:
        if self.kernel == "generalised_laplace" and self.alpha >= 1:
            raise ValueError("the generalised Laplace kernel needs alpha below 1; at 1 it is the rbf")
        return self


class LearnedKernel(nn.Module):
    def __init__(self, geometry: Geometry) -> None:
        super().__init__()
        self.geometry = geometry
        self._alpha_below_one = geometry.kernel == "generalised_laplace"
        alpha = geometry.alpha
        raw_alpha = math.log(alpha / (1 - alpha) if self._alpha_below_one else math.expm1(alpha))
        self.log_xi = nn.Parameter(torch.tensor(math.log(geometry.xi)), geometry.learned)
        self.raw_alpha = nn.Parameter(torch.tensor(raw_alpha), geometry.learned)

    @property
    def kernel(self) -> Kernel:
        alpha = self.raw_alpha.sigmoid() if self._alpha_below_one else softplus(self.raw_alpha)
        return KERNELS[self.geometry.kernel](self.geometry.curvature, self.geometry.entry, self.log_xi.exp(), alpha)

    @property
    def fixed_kernel(self) -> Kernel:
        """The kernel with its current parameters as plain floats, for use with numpy."""
        now = self.kernel
        return replace(now, xi=now.xi.item(), alpha=now.alpha.item())


class KernelHead(nn.Module):
    """Computes logits as the kernel between each point and an unconstrained weight vector for each class."""

    def __init__(self, dimensions: int, classes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.1 * torch.randn(classes, dimensions) / math.sqrt(dimensions))

    def forward(self, kernel: Kernel, points: Tensor) -> Tensor:
        return kernel.logits(points, kernel.weights(self.weight))


class LearnedKernelHead(nn.Module):
    """A classification head that holds its own learnable kernel."""

    def __init__(self, dimensions: int, classes: int, geometry: Geometry) -> None:
        super().__init__()
        self.space, self.classes = LearnedKernel(geometry), KernelHead(dimensions, classes)

    def forward(self, points: Tensor) -> Tensor:
        logits: Tensor = self.classes(self.space.kernel, points)
        return logits

    def loss(self, points: Tensor, labels: Tensor, margin_share: float = 1.0) -> Tensor:
        return cross_entropy(self(points), labels)
