"""What a task gives the engine: its recipe type, its automatic configuration, and the pipeline that trains it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from curvelens.models.bundle.folder import Bundle
from curvelens.training.engine.context import RunContext
from curvelens.training.engine.predictions import Predictions
from curvelens.training.engine.settings import Recipe, Schedule

Defaults = dict[str, Any]
"""Values for the keys that a recipe leaves out, nested as in its TOML file."""


class Trainable(Protocol):
    """A model with its batches, loss and validation, which is all that the training loop needs."""

    @property
    def model(self) -> nn.Module:
        """The module that holds all the state that training changes."""

    @property
    def epoch_size(self) -> int: ...

    def batch(self, indices: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        """Return the examples at `indices`. To keep resuming exact, they must depend on the arguments alone."""

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor: ...

    def validate(self) -> dict[str, float]:
        """Return metrics on validation data. The epoch with the highest `score` is kept."""


class Phase(NamedTuple):
    """One pass of the loop, with its own checkpoint. If not `validated`, it trains on the validation data too."""

    name: str
    trainable: Trainable
    schedule: Schedule
    validated: bool = True


class Pipeline(NamedTuple):
    """The phases of a run, and the functions that use their best weights afterwards."""

    phases: Sequence[Phase]
    write_bundle: Callable[[Path], None]
    held_out: Callable[[], Predictions]
    notes: Sequence[str] = ()
    """What the audit of the data found, for the report."""
    test: Callable[[int], dict[str, float]] | None = None
    """Scores the test part, for experiments. It takes a number of episodes, which only few-shot tasks use."""


@dataclass(frozen=True)
class Task[R: Recipe]:
    """One kind of model that `curvelens train` can make. Each `Path` below is the data folder."""

    recipe_type: type[R]
    build: Callable[[R, Path, RunContext], Pipeline]
    configure: Callable[[R, Path, RunContext], R] = lambda recipe, *_: recipe
    """Fills in a recipe that names no parent model. It may choose a parent, by setting `start_from`."""
    fine_tuning_defaults: Callable[[R, Path, RunContext], Defaults] = lambda *_: {}
    """Returns defaults for a recipe with a parent. They override the parent's own settings."""
    fine_tuned_by: Callable[[Bundle], str | None] = lambda _: None
    """Names the task that can warm-start from a bundle that this task wrote."""
    takes_over: Callable[[Recipe, Bundle], bool] = lambda *_: False
    """Says whether this task runs another task's recipe, because the parent needs its own kind of fine-tuning."""
