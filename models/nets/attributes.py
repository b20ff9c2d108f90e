"""The zero-shot network, which maps a class's attributes to a prototype in the images' embedding space."""

from torch import Tensor, nn

from curvelens.models.geometry.arrays import unit
from curvelens.models.losses.learned_kernel import LearnedKernel


class AttributeNet(nn.Module):
    """A two-layer MLP, as in Fang et al. (2021). Inputs are L2-normalised, so their unit does not matter."""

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
        """Return the embeddings. This is the graph that is exported."""
        return self.space.kernel.embed(self.points(attributes))

    def points(self, attributes: Tensor) -> Tensor:
        points: Tensor = self.space.kernel.points(unit(self.layers(unit(attributes))))
        return points
