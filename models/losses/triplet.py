"""The triplet loss on kernel logits."""

from torch import Tensor
from torch.nn.functional import softplus

_MASKED = -1e4


def triplet_loss(logits: Tensor, people: Tensor) -> Tensor:
    """A soft form of "the farthest crop of the same person is nearer than the nearest of anyone else"."""
    same = people[:, None] == people
    farthest_own = (-logits).masked_fill(~same, _MASKED).logsumexp(dim=1)
    nearest_other = logits.masked_fill(same, _MASKED).logsumexp(dim=1)
    return softplus(farthest_own + nearest_other).mean()
