"""The recipe of a zero-shot model."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from curvelens.models.nets.few_shot import FewShotArchitecture
from curvelens.models.validation import Strict
from curvelens.training.engine.settings import Recipe, Schedule, Share
from curvelens.training.tasks.fewshot.settings import ClassSplitData, FewShotGeometry


class AttributeNetwork(Strict):
    hidden_size: PositiveInt = 1200
    dropout: Share = 0.2
    pull: NonNegativeFloat = 2.0


class ZeroShotSchedule(Schedule):
    """The last epoch is kept, since the biases that a trial finds must fit the final model."""

    keep: Literal["last"] = "last"
    epochs: PositiveInt = 12
    batch_size: int = Field(256, ge=2)
    learning_rate: PositiveFloat = 2e-3


class ZeroShotRecipe(Recipe):
    data: ClassSplitData = ClassSplitData()
    model: FewShotArchitecture = FewShotArchitecture()
    geometry: FewShotGeometry = FewShotGeometry()
    network: AttributeNetwork = AttributeNetwork()
    schedule: ZeroShotSchedule = ZeroShotSchedule()

    @model_validator(mode="after")
    def _uses_the_last_layer_as_it_is(self) -> ZeroShotRecipe:
        if self.model.taps or not self.model.frozen:
            raise ValueError("zero-shot training takes a frozen backbone with no taps")
        return self
