"""The recipe of a few-shot encoder, and the sections that zero-shot recipes share with it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from curvelens.models.geometry.kernels import Mean
from curvelens.models.losses.learned_kernel import Geometry
from curvelens.models.nets.few_shot import FewShotArchitecture
from curvelens.models.validation import Strict
from curvelens.training.data.augment import Augmentation
from curvelens.training.engine.settings import DataSettings, Recipe, Schedule, Share


class ClassSplitData(DataSettings):
    """Data that is split by class. `splits` is a folder of class lists, and `per_class` caps a class's images."""

    splits: Path | None = None
    per_class: PositiveInt | None = None
    val_share: Annotated[Share, Field(gt=0)] = 0.2


class FewShotData(ClassSplitData):
    classes: Path = Path()
    other_subjects: tuple[Path, ...] = ()


class MultiLayerArchitecture(FewShotArchitecture):
    taps: tuple[PositiveInt, ...] = (6, 9, 12)


class Episodes(Strict):
    ways: int = Field(20, ge=2)
    shots: PositiveInt = 5
    queries: PositiveInt = 10
    mean: Mean = "ball"
    per_epoch: PositiveInt = 100
    scored_by: Literal["gallery", "prototypes"] = "gallery"


class FewShotSchedule(Schedule):
    """The schedule of episodic training, whose `batch_size` counts episodes."""

    epochs: PositiveInt = 5
    batch_size: int = Field(2, ge=1)
    learning_rate: PositiveFloat = 1e-3


class FewShotGeometry(Geometry):
    curvature: float = Field(0.1, gt=0, le=10)


class FewShotRecipe(Recipe):
    data: FewShotData = FewShotData()
    model: MultiLayerArchitecture = MultiLayerArchitecture()
    geometry: FewShotGeometry = FewShotGeometry()
    episodes: Episodes = Episodes()
    schedule: FewShotSchedule = FewShotSchedule()
    augment: Augmentation = Augmentation()
