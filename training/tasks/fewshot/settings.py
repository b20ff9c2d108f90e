"""Recipes for classes that are learned from a few photos, or from none."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
)

from curvelens.models.geometry.kernels import Mean
from curvelens.models.losses.learned_kernel import Geometry
from curvelens.models.nets.few_shot import FewShotArchitecture
from curvelens.models.validation import Strict
from curvelens.training.data.augment import Augmentation
from curvelens.training.engine.settings import DataSettings, Recipe, Schedule, Share


class DescribedData(DataSettings):
    """`splits` is a folder of lists. `per_class` bounds the images that are used of each class."""

    splits: Path | None = None
    per_class: PositiveInt | None = None
    val_share: Annotated[Share, Field(gt=0)] = 0.2


class FewShotData(DescribedData):
    classes: Path = Path()
    other_subjects: tuple[Path, ...] = ()


class TappedArchitecture(FewShotArchitecture):
    taps: tuple[PositiveInt, ...] = (6, 9, 12)


class Episodes(Strict):
    ways: int = Field(20, ge=2)
    shots: PositiveInt = 5
    queries: PositiveInt = 10
    mean: Mean = "ball"
    per_epoch: PositiveInt = 100
    scored_by: Literal["gallery", "prototypes"] = "gallery"


class FewShotSchedule(Schedule):
    """A batch is of episodes."""

    epochs: PositiveInt = 5
    batch_size: int = Field(2, ge=1)
    learning_rate: PositiveFloat = 1e-3


class GentleGeometry(Geometry):
    curvature: float = Field(0.1, gt=0, le=10)


class FewShotRecipe(Recipe):
    data: FewShotData = FewShotData()
    model: TappedArchitecture = TappedArchitecture()
    geometry: GentleGeometry = GentleGeometry()
    episodes: Episodes = Episodes()
    schedule: FewShotSchedule = FewShotSchedule()
    augment: Augmentation = Augmentation()
