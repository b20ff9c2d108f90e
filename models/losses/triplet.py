"""The triplet loss on kernel logits."""

from torch import Tensor
from torch.nn.functional import softplus

_MASKED = -1e4  # Stands for −∞, and keeps gradients finite when a whole row is masked.


def triplet_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the soft-margin batch-hard triplet loss on N × N similarities, with log-sum-exp for each maximum."""
    same = labels[:, None] == labels
    hardest_positive = (-logits).masked_fill(~same, _MASKED).logsumexp(dim=1)
    hardest_negative = logits.masked_fill(same, _MASKED).logsumexp(dim=1)
    return softplus(hardest_positive + hardest_negative).mean()
