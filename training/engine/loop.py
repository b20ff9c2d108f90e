"""The training loop that every task shares: batching, validation, checkpoints and progress."""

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
_SECONDS_BETWEEN_EPOCH_CHECKPOINTS = 2  # So that very short epochs do not spend their time on saving.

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
    """Train, or resume from the checkpoint at `path`. If `warm`, the initial weights also compete for the best.

    Every random draw depends only on the seed and the step, so a resumed run ends exactly as an uninterrupted one.
    """
    (rank, processes), model = world(), training.model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    train_step = TrainStep(model, training.loss, schedule, device)
    state = _resume(path, model, train_step.optimiser)
    batch_size = processes * max(1, min(schedule.batch_size, training.epoch_size) // processes)
    steps_per_epoch = max(1, training.epoch_size // batch_size)
    total = schedule.epochs * steps_per_epoch
    eta, saved_at = Eta(f"Training the {path.stem}", total - state["step"]), time.monotonic()
    with SummaryWriter(path.with_suffix(""), purge_step=state["step"]) if rank == 0 else nullcontext() as board:
        if board and warm and not state["step"]:
            _validate(training, state, board, {"epoch": 0}, keep=schedule.keep)
        while state["step"] < total:
            epoch, first = divmod(state["step"], steps_per_epoch)
            order = np.random.default_rng([seed, 0, epoch]).permutation(training.epoch_size)
            shards = np.resize(order, (steps_per_epoch, processes, batch_size // processes))[:, rank]
            model.train()
            losses = []
            for position in range(first, steps_per_epoch):
                rng = np.random.default_rng([seed, 1 + rank, state["step"]])
                _seed_torch(int(rng.integers(2**63)), device)
                batch = [torch.from_numpy(array).to(device) for array in training.batch(shards[position], rng)]
                losses.append(train_step.step(batch, progress=(state["step"] + 0.5) / total))
                state["step"] += 1
                if not board:
                    continue
                eta.advance()
                status = f"{path.stem}, epoch {epoch + 1} of {schedule.epochs}, loss {losses[-1]:.3f}"
                report(status, state["step"], total)
                if state["step"] % 10 == 0:
                    board.add_scalar("train/loss", losses[-1], state["step"])
                wait = _SECONDS_BETWEEN_CHECKPOINTS
                if position == steps_per_epoch - 1:
                    summary = {"epoch": epoch + 1, "loss": np.mean(losses).item()}
                    _validate(training, state, board, summary, schedule.keep)
                    wait = 0 if epoch in (0, schedule.epochs - 1) else min(wait, _SECONDS_BETWEEN_EPOCH_CHECKPOINTS)
                if time.monotonic() - saved_at >= wait:
                    state["weights"], state["optimiser"] = model.state_dict(), train_step.optimiser.state_dict()
                    checkpoint.save(state, path)
                    saved_at = time.monotonic()


def _resume(path: Path, model: nn.Module, optimiser: torch.optim.Optimizer) -> Checkpoint:
    saved = broadcast(checkpoint.load(path) if world().rank == 0 and path.exists() else None)
    if saved is None:
        return Checkpoint(step=0, weights={}, optimiser={}, best_score=-math.inf, best_weights={}, history=[])
    model.load_state_dict(saved["weights"])
    optimiser.load_state_dict(saved["optimiser"])
    return saved


def _seed_torch(seed: int, device: torch.device) -> None:
    """Seed this device only: `torch.manual_seed` visits every backend, which is slower than a small model's step."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def _validate(training: Trainable, state: Checkpoint, board: SummaryWriter, entry: dict[str, float], keep: str) -> None:
    training.model.eval()
    metrics = {name: float(value) for name, value in training.validate().items()}
    for name, value in metrics.items():
        board.add_scalar(f"val/{name}", value, state["step"])
    logger.info("Step %d: %s", state["step"], ", ".join(f"{name} {value:.4f}" for name, value in metrics.items()))
    state["history"].append(entry | metrics)
    if keep == "last" or metrics["score"] >= state["best_score"]:
        state["best_score"] = metrics["score"]
        state["best_weights"] = {name: each.to("cpu", copy=True) for name, each in training.model.state_dict().items()}
