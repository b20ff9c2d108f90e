"""Recipes for classifiers, and for the model that reads smears."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    Field,
    PositiveFloat,
    model_validator,
)

from curvelens.models.nets.classifier import Architecture
from curvelens.models.validation import Strict
from curvelens.training.settings.common import Augmentation, CommonRecipe, Schedule, Share


class Data(Strict):
    """A folder per class. `group_pattern` finds the group, such as the patient, in each file's name."""

    classes: Path = Path()
    group_pattern: re.Pattern[str] | None = None
    splits: Path | None = None
    val_share: Annotated[Share, Field(gt=0)] = 0.15
    test_share: Share = 0.0


class Smear(Strict):
    """The rest of the data for a model that reads whole fields, and the schedule of its cell finder."""

    fields: Path = Path("fields")
    other: Path = Path("other")
    leave_out: tuple[str, ...] = ()
    diameter_scale: dict[str, PositiveFloat] = {}
    partly_marked: tuple[str, ...] = ()
    finder: Schedule = Schedule()


class ClassifyRecipe(CommonRecipe):
    task: Literal["classify", "smear"] = "classify"
    data: Data = Data()
    model: Architecture = Architecture()
    schedule: Schedule = Schedule()
    augment: Augmentation = Augmentation()
    smear: Smear | None = None

    @model_validator(mode="after")
    def _sections_fit_the_task(self) -> "ClassifyRecipe":
        if (self.task == "smear") != (self.smear is not None):
            raise ValueError('a [smear] section and task = "smear" go together')
        return self
