"""One optimiser step, with its learning-rate schedule, mixed precision and gradient averaging across processes."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from curvelens.models.errors import RecipeError
from curvelens.training.engine.device import autocast, half_precision
from curvelens.training.engine.distributed import world
from curvelens.training.engine.settings import Schedule

Loss = Callable[[Sequence[Tensor], float], Tensor]


class _Objective(nn.Module):
    """Wraps the loss as a forward pass, because `DistributedDataParallel` only tracks calls to `forward`."""

    def __init__(self, model: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.model, self._loss = model, loss

    def forward(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        return self._loss(batch, progress)


class TrainStep:
    def __init__(self, model: nn.Module, loss: Loss, schedule: Schedule, device: torch.device) -> None:
        self.optimiser = _optimiser(model, schedule)
        self._model, self._schedule, self._device = model, schedule, device
        self._scaler = torch.GradScaler(device.type, enabled=half_precision(device) == torch.float16)
        self._objective: nn.Module = _Objective(model, loss)
        if world().size > 1:
            self._objective = DistributedDataParallel(self._objective, find_unused_parameters=True)

    def step(self, batch: Sequence[Tensor], progress: float) -> float:
        for group in self.optimiser.param_groups:
            group["lr"] = group["rate"] * learning_rate(self._schedule, progress)
        with autocast(self._device):
            loss: Tensor = self._objective(batch, progress)
        if not math.isfinite(value := loss.item()):
            message = f"The loss became {value} at {progress:.0%} of the run. Lower the learning rate."
            raise RecipeError(message, code="diverged")
        self.optimiser.zero_grad()
        self._scaler.scale(loss).backward()
        if self._schedule.clip:
            self._scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_value_(self._model.parameters(), self._schedule.clip)
        self._scaler.step(self.optimiser)
        self._scaler.update()
        return value


def learning_rate(schedule: Schedule, progress: float) -> float:
    """Return the rate at a fraction `progress` of the run: linear warm-up, with step or cosine decay."""
    warmup = min(1.0, progress / schedule.warmup_share) if schedule.warmup_share else 1.0
    if schedule.drops:
        return schedule.learning_rate * warmup * schedule.drop ** sum(progress >= each for each in schedule.drops)
    return schedule.learning_rate * warmup * (1 + math.cos(math.pi * progress)) / 2


def _optimiser(model: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    by_group: dict[tuple[float, float], list[nn.Parameter]] = defaultdict(list)
    for name, weight in model.named_parameters():
        rate = schedule.backbone_rate if name.startswith("backbone.") else 1.0
        by_group[rate, schedule.weight_decay if weight.ndim > 1 else 0.0].append(weight)
    groups = [{"params": weights, "rate": rate, "weight_decay": decay} for (rate, decay), weights in by_group.items()]
    if schedule.optimiser == "sgd":
        return torch.optim.SGD(groups, momentum=schedule.momentum, foreach=True)
    return torch.optim.AdamW(groups, fused=True)
