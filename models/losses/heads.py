"""Classification heads. Calling one gives margin-free logits; margins exist only in `loss`."""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, normalize

from curvelens.models.losses import margins
from curvelens.models.losses.distributed import all_gather

HeadName = Literal["softmax", "sphereface", "cosface", "arcface", "broadface"]
Margin = Callable[[Tensor, float], Tensor]


class Head(nn.Module):
    """Plain cross-entropy over a linear layer."""

    def __init__(self, dimensions: int, classes: int, scale: float) -> None:
        super().__init__()
        self.scale = scale
        self.weight = nn.Parameter(torch.randn(classes, dimensions) / math.sqrt(dimensions))

    def forward(self, points: Tensor) -> Tensor:
        return self.scale * linear(points, self.weight)

    def loss(self, points: Tensor, labels: Tensor, margin_share: float = 1.0) -> Tensor:
        return cross_entropy(self(points), labels)


class AngularHead(Head):
    """Cross-entropy over s·cos θ, in which the true class's logit is s·ψ(θ) for an angular margin function ψ."""

    def __init__(self, dimensions: int, classes: int, scale: float, psi: Margin, margin: float) -> None:
        super().__init__(dimensions, classes, scale)
        self.psi = psi
        self.margin = margin

    def forward(self, points: Tensor) -> Tensor:
        return self.scale * _cosines(points, self.weight)

    def loss(self, points: Tensor, labels: Tensor, margin_share: float = 1.0) -> Tensor:
        return self._margin_loss(points, self.weight, labels, margin_share)

    def _margin_loss(self, points: Tensor, weight: Tensor, labels: Tensor, margin_share: float) -> Tensor:
        cosines = _cosines(points, weight)
        true_class = labels[:, None]
        with_margin = self.psi(cosines.gather(1, true_class), self.margin * margin_share)
        return cross_entropy(self.scale * cosines.scatter(1, true_class, with_margin), labels)


class BroadFaceHead(AngularHead):
    """BroadFace: ArcFace whose class weights also learn from a queue of past embeddings.

    A queued b is compensated for its class weight's drift since it was queued: b* = b + (|b| / |W_then|)(W_now −
    W_then).
    """

    queued_points: Tensor
    queued_labels: Tensor
    queued_weights: Tensor
    points_seen: Tensor

    def __init__(self, dimensions: int, classes: int, scale: float, margin: float, queue_size: int) -> None:
        super().__init__(dimensions, classes, scale, margins.arcface, margin)
        self.register_buffer("queued_points", torch.zeros(queue_size, dimensions))
        self.register_buffer("queued_labels", torch.zeros(queue_size, dtype=torch.long))
        self.register_buffer("queued_weights", torch.zeros(queue_size, dimensions))
        self.register_buffer("points_seen", torch.zeros((), dtype=torch.long))

    def loss(self, points: Tensor, labels: Tensor, margin_share: float = 1.0) -> Tensor:
        past_points, past_labels = self._compensated_queue()
        encoder_loss = self._margin_loss(points, self.weight.detach(), labels, margin_share)
        all_points, all_labels = torch.cat([past_points, points.detach()]), torch.cat([past_labels, labels])
        weight_loss = self._margin_loss(all_points, self.weight, all_labels, margin_share)
        if self.training:  # Otherwise validation labels would train the class weights.
            self._enqueue(all_gather(points.detach()), all_gather(labels))
        return encoder_loss + weight_loss

    @torch.no_grad()
    def _compensated_queue(self) -> tuple[Tensor, Tensor]:
        filled = slice(int(self.points_seen))
        points, labels, then = self.queued_points[filled], self.queued_labels[filled], self.queued_weights[filled]
        ratio = points.norm(dim=1, keepdim=True) / then.norm(dim=1, keepdim=True)
        return points + ratio * (self.weight[labels] - then), labels

    @torch.no_grad()
    def _enqueue(self, points: Tensor, labels: Tensor) -> None:
        capacity = len(self.queued_labels)
        points, labels = points[-capacity:], labels[-capacity:]
        slots = (self.points_seen + torch.arange(len(labels), device=labels.device)) % capacity
        self.queued_points[slots] = points
        self.queued_labels[slots] = labels
        self.queued_weights[slots] = self.weight[labels]
        self.points_seen += len(labels)


# The customary margins of CosFace, ArcFace and BroadFace. SphereFace's 1 + m = 1.35 is that of Baru et al.'s code.
_MARGINS: dict[HeadName, tuple[Margin, float]] = {
    "sphereface": (margins.sphereface, 0.35),
    "cosface": (margins.cosface, 0.35),
    "arcface": (margins.arcface, 0.5),
    "broadface": (margins.arcface, 0.5),
}


def build_head(
    name: HeadName,
    dimensions: int,
    classes: int,
    *,
    scale: float | None = None,
    margin: float | None = None,
    queue_size: int = 10_000,
) -> Head:
    # At the default scale, a cosine that is ½ above every other class's has a probability of 99%.
    scale = scale or 2 * math.log(99 * (classes - 1))
    if name == "softmax":
        return Head(dimensions, classes, scale)
    psi, usual_margin = _MARGINS[name]
    margin = usual_margin if margin is None else margin
    if name == "broadface":
        return BroadFaceHead(dimensions, classes, scale, margin, queue_size)
    return AngularHead(dimensions, classes, scale, psi, margin)


def _cosines(points: Tensor, weight: Tensor) -> Tensor:
    return linear(normalize(points), normalize(weight))
