"""What every recipe has."""

from typing import Annotated

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from curvelens.models.bundle.manifest import Card
from curvelens.models.validation import Strict

Share = Annotated[float, Field(ge=0, lt=1)]


class Schedule(Strict):
    epochs: PositiveInt = 30
    batch_size: int = Field(64, ge=2)
    learning_rate: PositiveFloat = 3e-3
    weight_decay: Share = 0.05
    warmup_share: Share = 0.05
    backbone_rate: float = Field(1.0, ge=0, description="The backbone's learning rate, as a share of the rest's.")


class Augmentation(Strict):
    rotate: bool = False
    mirror: bool = True
    zoom: Share = 0.1
    colour: Share = 0.1


class CommonRecipe(Strict):
    seed: NonNegativeInt = 0
    card: Card = Card()
