"""The base class of all recipes, and the sections that they share."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from curvelens.models.bundle.manifest import Card
from curvelens.models.validation import Strict

Share = Annotated[float, Field(ge=0, lt=1)]

_HEAD_KEYS = {"head", "space", "scale", "margin", "queue_size", "dropout", "frozen"}


class DataSettings(Strict):
    """The base of `[data]` sections. Its `seed` fixes the split, whatever the recipe's own seed is."""

    seed: NonNegativeInt | None = None

    def split_seed(self, otherwise: int) -> int:
        return otherwise if self.seed is None else self.seed


class Schedule(Strict):
    epochs: PositiveInt = 30
    batch_size: int = Field(64, ge=2)
    learning_rate: PositiveFloat = 3e-3
    weight_decay: Share = 0.05
    warmup_share: Share = 0.05
    backbone_rate: float = Field(1.0, ge=0, description="The backbone's learning rate, as a share of the rest's.")
    optimiser: Literal["adamw", "sgd"] = "adamw"
    momentum: Share = 0.9
    drops: tuple[Share, ...] = Field((), description="Shares of the run at which the rate drops. None: a cosine.")
    drop: Share = 0.1
    clip: PositiveFloat | None = Field(None, description="The largest value of a gradient.")
    keep: Literal["best", "last"] = "best"


class Recipe(Strict):
    """The settings of a run. `adapt` turns automatic configuration on, and `start_from` names a warm start."""

    seed: NonNegativeInt = 0
    adapt: bool = False
    start_from: str | None = None
    card: Card = Card()
    task: str = "classify"

    if TYPE_CHECKING:  # Each task declares these itself, since the order of the keys is part of a run's fingerprint.
        data: Any = None
        model: Any = None
        geometry: Any = None
        schedule: Schedule = Schedule()

    @property
    def automatic(self) -> bool:
        """Whether the net may be chosen from the data: `adapt` is on, and the recipe sets no more than the head."""
        return self.adapt and self.model.model_fields_set <= _HEAD_KEYS

    @property
    def source_models(self) -> list[str]:
        """The names or folders of the other models that the result depends on."""
        return [self.start_from] if self.start_from else []
