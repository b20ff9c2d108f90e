"""The recipe of a classifier. The distil and malaria tasks use it too."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, model_validator

from curvelens.models.losses.learned_kernel import Geometry
from curvelens.models.nets.classifier import Architecture
from curvelens.models.validation import Strict
from curvelens.training.data.augment import Augmentation
from curvelens.training.engine.settings import DataSettings, Recipe, Schedule, Share


class Data(DataSettings):
    """The `[data]` section. `group_pattern` finds the group, such as the patient, in each file's name."""

    classes: Path = Path()
    group_pattern: re.Pattern[str] | None = None
    splits: Path | None = None
    val_share: Annotated[Share, Field(gt=0)] = 0.15
    test_share: Share = 0.0
    learn_from_val: bool = Field(False, description="Once the figures are taken, train again on every image.")


class ClassifierGeometry(Geometry):
    """A nearly flat ball: in the `curvature` experiment, greater curvatures did worse on validation data."""

    curvature: float = Field(0.01, gt=0, le=10)


class Teacher(Strict):
    """The teacher, by name or folder. `weight` is the distillation loss's share, chosen on validation data."""

    model: str = ""
    temperature: PositiveFloat = 4.0
    weight: float = Field(0.5, ge=0, le=1)


class ClassifyRecipe(Recipe):
    data: Data = Data()
    model: Architecture = Architecture()
    geometry: ClassifierGeometry = ClassifierGeometry()
    schedule: Schedule = Schedule()
    augment: Augmentation = Augmentation()
    smear: Any = None  # The malaria task gives this its type. Every stored classifier recipe has the key.
    teacher: Teacher = Teacher()

    @property
    def source_models(self) -> list[str]:
        return [name for name in (self.start_from, self.teacher.model) if name]

    @model_validator(mode="after")
    def _sections_fit_the_task(self) -> ClassifyRecipe:
        if (self.task == "smear") != (self.smear is not None):
            raise ValueError('a [smear] section and task = "smear" go together')
        if self.teacher.model and self.task != "distil":
            raise ValueError('a teacher needs task = "distil", which the recipe distil has')
        if self.model.frozen and self.task != "classify":
            raise ValueError('a frozen backbone needs task = "classify"')
        if self.model.neck == "discriminant" and not self.model.frozen:
            raise ValueError("a discriminant needs a frozen backbone")
        return self
