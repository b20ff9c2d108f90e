"""The knowledge distillation loss."""

from torch import Tensor


def distillation_loss(logits: Tensor, teacher_logits: Tensor, temperature: float) -> Tensor:
    """Return T² KL(teacher ‖ student) at temperature T. The factor T² keeps the gradients' scale independent of T."""
    student, teacher = ((each / temperature).log_softmax(dim=1) for each in (logits, teacher_logits))
    return temperature**2 * (teacher.exp() * (teacher - student)).sum(dim=1).mean()
