"""From a class's attributes to the point where its photos would lie."""

from torch import Tensor, nn

from curvelens.models.geometry.arrays import unit
from curvelens.models.losses.learned_kernel import LearnedKernel


class AttributeNet(nn.Module):
    """Two layers, as in the paper. A row's scale does not matter, so percentages and shares give one answer."""

    def __init__(self, attributes: int, hidden: int, outputs: int, dropout: float, space: LearnedKernel) -> None:
        super().__init__()
        self.space = space
        self.layers = nn.Sequential(
            nn.BatchNorm1d(attributes, affine=False),
            nn.Dropout(dropout),
            nn.Linear(attributes, hidden),
            nn.ReLU(),
            nn.BatchNorm1d(hidden, affine=False),
            nn.Dropout(dropout),
            nn.Linear(hidden, outputs),
        )

    def forward(self, attributes: Tensor) -> Tensor:
        """The served graph."""
        return self.space.kernel.embed(self.points(attributes))

    def points(self, attributes: Tensor) -> Tensor:
        points: Tensor = self.space.kernel.points(unit(self.layers(unit(attributes))))
        return points
