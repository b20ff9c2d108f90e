"""The one training loop. A training says what to learn; the loop owns everything else."""

import logging
import math
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.tensorboard import SummaryWriter

from curvelens.models.progress import Eta, ProgressCallback
from curvelens.training.engine import checkpoint
from curvelens.training.engine.checkpoint import Checkpoint
from curvelens.training.engine.distributed import broadcast, world
from curvelens.training.engine.settings import Schedule
from curvelens.training.engine.step import TrainStep
from curvelens.training.engine.task import Trainable

_SECONDS_BETWEEN_CHECKPOINTS = 60
_SHORTEST_EPOCH_SAVED = 2

logger = logging.getLogger(__name__)


def fit(
    training: Trainable,
    schedule: Schedule,
    path: Path,
    *,
    seed: int,
    device: torch.device,
    report: ProgressCallback,
    warm: bool = False,
) -> None:
    """Train, or go on from the checkpoint at `path`. A `warm` model has been trained before, and may stay as it was.

    Every random draw comes from the seed and the step alone, so a resumed run ends exactly as an unbroken one.
    """
    (rank, processes), model = world(), training.model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    train_step = TrainStep(model, training.loss, schedule, device)
    state = _resumed(path, model, train_step.optimiser)
    batch_size = processes * max(1, min(schedule.batch_size, training.epoch_size) // processes)
    steps_per_epoch = max(1, training.epoch_size // batch_size)
    total = schedule.epochs * steps_per_epoch
    forecast, saved_at = Eta(f"Training the {path.stem}", total - state["step"]), time.monotonic()
    with SummaryWriter(path.with_suffix(""), purge_step=state["step"]) if rank == 0 else nullcontext() as board:
        if board and warm and not state["step"]:
            _validate(training, state, board, {"epoch": 0}, keep=schedule.keep)
        while state["step"] < total:
            epoch, first = divmod(state["step"], steps_per_epoch)
            order = np.random.default_rng([seed, 0, epoch]).permutation(training.epoch_size)
            shares = np.resize(order, (steps_per_epoch, processes, batch_size // processes))[:, rank]
            model.train()
            losses = []
            for position in range(first, steps_per_epoch):
                rng = np.random.default_rng([seed, 1 + rank, state["step"]])
                _seed_torch(int(rng.integers(2**63)), device)
                batch = [torch.from_numpy(array).to(device) for array in training.batch(shares[position], rng)]
                losses.append(train_step.step(batch, progress=(state["step"] + 0.5) / total))
                state["step"] += 1
                if not board:
                    continue
                forecast.advance()
                doing = f"{path.stem}, epoch {epoch + 1} of {schedule.epochs}, loss {losses[-1]:.3f}"
                report(doing, state["step"], total)
                if state["step"] % 10 == 0:
                    board.add_scalar("train/loss", losses[-1], state["step"])
                wait = _SECONDS_BETWEEN_CHECKPOINTS
                if position == steps_per_epoch - 1:
                    _validate(
                        training, state, board, {"epoch": epoch + 1, "loss": np.mean(losses).item()}, schedule.keep
                    )
                    wait = 0 if epoch in (0, schedule.epochs - 1) else min(wait, _SHORTEST_EPOCH_SAVED)
                if time.monotonic() - saved_at >= wait:
                    state["weights"], state["optimiser"] = model.state_dict(), train_step.optimiser.state_dict()
                    checkpoint.save(state, path)
                    saved_at = time.monotonic()


def _resumed(path: Path, model: nn.Module, optimiser: torch.optim.Optimizer) -> Checkpoint:
    saved = broadcast(checkpoint.load(path) if world().rank == 0 and path.exists() else None)
    if saved is None:
        return Checkpoint(step=0, weights={}, optimiser={}, best_score=-math.inf, best_weights={}, history=[])
    model.load_state_dict(saved["weights"])
    optimiser.load_state_dict(saved["optimiser"])
    return saved


def _seed_torch(seed: int, device: torch.device) -> None:
    """`torch.manual_seed` visits every kind of device, which takes longer than a small model's step."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def _validate(training: Trainable, state: Checkpoint, board: SummaryWriter, known: dict[str, float], keep: str) -> None:
    training.model.eval()
    figures = {name: float(value) for name, value in training.validate().items()}
    for name, value in figures.items():
        board.add_scalar(f"val/{name}", value, state["step"])
    logger.info("Step %d: %s", state["step"], ", ".join(f"{name} {value:.4f}" for name, value in figures.items()))
    state["history"].append(known | figures)
    if keep == "last" or figures["score"] >= state["best_score"]:
        state["best_score"] = figures["score"]
        state["best_weights"] = {name: each.to("cpu", copy=True) for name, each in training.model.state_dict().items()}
