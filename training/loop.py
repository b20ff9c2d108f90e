"""The one training loop. A task says what to learn; the loop owns everything else."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from curvelens.models.errors import RecipeError
from curvelens.models.progress import Report
from curvelens.training import checkpoint, machine
from curvelens.training.settings.common import Schedule

_SECONDS_BETWEEN_CHECKPOINTS = 60

logger = logging.getLogger(__name__)


class Task(Protocol):
    @property
    def model(self) -> nn.Module:
        """Holds all the state that training changes."""

    @property
    def epoch_size(self) -> int: ...

    def batch(self, places: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        """The examples at `places` within an epoch. They may depend on nothing but the arguments."""

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor: ...

    def validate(self) -> dict[str, float]:
        """Figures on validation data. The epoch with the highest `score` is kept."""


def fit(task: Task, schedule: Schedule, path: Path, *, seed: int, device: torch.device, report: Report) -> None:
    """Train, or go on from the checkpoint at `path`.

    Every random draw comes from the seed and the step alone, so a resumed run ends exactly as an unbroken one.
    """
    model = task.model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = _optimiser(model, schedule)
    step, best_score, best_weights = 0, -math.inf, _snapshot(model)
    if path.exists():
        saved = checkpoint.load(path)
        model.load_state_dict(saved["weights"])
        optimiser.load_state_dict(saved["optimiser"])
        step, best_score, best_weights = saved["step"], saved["best_score"], saved["best_weights"]

    batch_size = min(schedule.batch_size, task.epoch_size)
    steps_per_epoch = task.epoch_size // batch_size
    total = schedule.epochs * steps_per_epoch
    saved_at = time.monotonic()
    with SummaryWriter(path.with_suffix(""), purge_step=step) as board:
        while step < total:
            epoch, first = divmod(step, steps_per_epoch)
            order = np.random.default_rng([seed, 0, epoch]).permutation(task.epoch_size)
            model.train()
            for position in range(first, steps_per_epoch):
                rng = np.random.default_rng([seed, 1, step])
                torch.manual_seed(rng.integers(2**63))
                arrays = task.batch(order[position * batch_size : (position + 1) * batch_size], rng)
                batch = [torch.from_numpy(array).to(device) for array in arrays]
                loss = _descend(task, batch, optimiser, schedule, progress=(step + 0.5) / total)
                step += 1
                report(f"{path.stem}, epoch {epoch + 1} of {schedule.epochs}, loss {loss:.3f}", step, total)
                if step % 10 == 0:
                    board.add_scalar("train/loss", loss, step)

                epoch_ends = position == steps_per_epoch - 1
                if epoch_ends and (score := _validate(task, board, step)) >= best_score:
                    best_score, best_weights = score, _snapshot(model)
                if epoch_ends or time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                    state = checkpoint.Checkpoint(
                        step=step,
                        weights=model.state_dict(),
                        optimiser=optimiser.state_dict(),
                        best_score=best_score,
                        best_weights=best_weights,
                    )
                    checkpoint.save(state, path)
                    saved_at = time.monotonic()


def _optimiser(model: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    alike: dict[tuple[float, float], list[nn.Parameter]] = defaultdict(list)
    for name, weight in model.named_parameters():
        rate = schedule.backbone_rate if name.startswith("backbone.") else 1.0
        alike[rate, schedule.weight_decay if weight.ndim > 1 else 0.0].append(weight)
    groups = [{"params": weights, "rate": rate, "weight_decay": decay} for (rate, decay), weights in alike.items()]
    return torch.optim.AdamW(groups, fused=True)


def _descend(
    task: Task, batch: Sequence[Tensor], optimiser: torch.optim.Optimizer, schedule: Schedule, *, progress: float
) -> float:
    warmup = min(1.0, progress / schedule.warmup_share) if schedule.warmup_share else 1.0
    for group in optimiser.param_groups:
        group["lr"] = group["rate"] * schedule.learning_rate * warmup * (1 + math.cos(math.pi * progress)) / 2
    with machine.autocast(batch[0].device):
        loss = task.loss(batch, progress)
    if not loss.isfinite():
        raise RecipeError(f"The loss became {loss.item()} at {progress:.0%} of the run. Lower the learning rate.")
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    return loss.item()


def _validate(task: Task, board: SummaryWriter, step: int) -> float:
    task.model.eval()
    figures = task.validate()
    for name, value in figures.items():
        board.add_scalar(f"val/{name}", value, step)
    logger.info("Step %d: %s", step, ", ".join(f"{name} {value:.4f}" for name, value in figures.items()))
    return figures["score"]


def _snapshot(model: nn.Module) -> checkpoint.Weights:
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in model.state_dict().items()}
