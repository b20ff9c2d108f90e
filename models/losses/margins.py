"""Angular margin functions ψ(θ), which replace the true class's cos θ. Each is decreasing, and is cos θ at m = 0."""

import math

import torch
from torch import Tensor

_WARMUP_SHARE = 0.3  # Of the run. A judgement.


def margin_warmup(progress: float) -> float:
    """Return the share of the margin to apply. A full margin from the start can collapse all embeddings to a point."""
    return min(1.0, progress / _WARMUP_SHARE)


def cosface(cosine: Tensor, margin: float) -> Tensor:
    """CosFace: ψ = cos θ − m."""
    return cosine - margin


def arcface(cosine: Tensor, margin: float) -> Tensor:
    """ArcFace: ψ = cos(θ + m). Beyond θ = π − m, where that would rise again, ψ = cos θ − m sin m."""
    angle = _angle(cosine)
    return torch.where(angle < math.pi - margin, torch.cos(angle + margin), cosine - margin * math.sin(margin))


def sphereface(cosine: Tensor, margin: float) -> Tensor:
    """SphereFace: ψ = (−1)^k cos(mθ) − 2k, with k = floor(mθ/π) and m = 1 + margin."""
    angle = (1 + margin) * _angle(cosine)
    half_turns = torch.floor(angle.detach() / math.pi)
    return (1 - 2 * (half_turns % 2)) * torch.cos(angle) - 2 * half_turns


def _angle(cosine: Tensor) -> Tensor:
    # Rounding can push a cosine past ±1, and the slope of acos is infinite there.
    return torch.acos(cosine.clamp(-1 + 1e-6, 1 - 1e-6))
