"""The recipe of a person re-identification model."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from curvelens.models.losses.learned_kernel import Geometry
from curvelens.models.nets.person import PersonArchitecture
from curvelens.models.validation import Strict
from curvelens.training.engine.settings import DataSettings, Recipe, Schedule, Share


class PeopleData(DataSettings):
    val_share: Annotated[Share, Field(gt=0)] = 0.07


class PersonSchedule(Schedule):
    learning_rate: PositiveFloat = 2.1e-3
    backbone_rate: float = Field(1 / 3, ge=0)


class PersonAugmentation(Strict):
    zoom: Share = 0.12
    colour: Share = 0.3
    degrade: Share = 0.3
    erase: Share = 0.25


class PersonLoss(Strict):
    crops_per_person: int = Field(4, ge=1)
    smoothing: Share = 0.1
    margin: NonNegativeFloat = 0.0
    triplet: NonNegativeFloat = 1.0


class ReidRecipe(Recipe):
    data: PeopleData = PeopleData()
    model: PersonArchitecture = PersonArchitecture()
    geometry: Geometry = Geometry()
    loss: PersonLoss = PersonLoss()
    schedule: PersonSchedule = PersonSchedule()
    augment: PersonAugmentation = PersonAugmentation()
