"""ψ(θ): what the true class scores in place of cos θ. Each falls steadily over [0, π] and is cos θ at no margin."""

import math

import torch
from torch import Tensor


def cosface(cosine: Tensor, margin: float) -> Tensor:
    """cos θ − m"""
    return cosine - margin


def arcface(cosine: Tensor, margin: float) -> Tensor:
    """cos(θ + m), and cos θ − m sin m past π − m, where the former would turn upward."""
    angle = _angle(cosine)
    return torch.where(angle < math.pi - margin, torch.cos(angle + margin), cosine - margin * math.sin(margin))


def sphereface(cosine: Tensor, margin: float) -> Tensor:
    """(−1)^k cos(mθ) − 2k with k = floor(mθ/π). The factor m is 1 + margin."""
    angle = (1 + margin) * _angle(cosine)
    half_turns = torch.floor(angle.detach() / math.pi)
    return (1 - 2 * (half_turns % 2)) * torch.cos(angle) - 2 * half_turns


def _angle(cosine: Tensor) -> Tensor:
    # Rounding can push a cosine past ±1, and the slope of acos is infinite there.
    return torch.acos(cosine.clamp(-1 + 1e-6, 1 - 1e-6))
