"""The knowledge distillation loss."""

from torch import Tensor


def distillation_loss(logits: Tensor, taught: Tensor, temperature: float) -> Tensor:
    """T² KL(teacher ‖ student), both at temperature T. The factor keeps its gradients as large as a plain loss's."""
    student, teacher = ((each / temperature).log_softmax(dim=1) for each in (logits, taught))
    return temperature**2 * (teacher.exp() * (teacher - student)).sum(dim=1).mean()
