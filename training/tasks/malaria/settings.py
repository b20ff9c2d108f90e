"""The recipe of a model that reads whole fields."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from curvelens.models.validation import Strict
from curvelens.training.engine.settings import Schedule, Share
from curvelens.training.tasks.classify.settings import ClassifyRecipe


class Scorer(Strict):
    """A network that scores cells in fields. A timm backbone sees crops `side` wide, with its first `depth` blocks."""

    backbone: str = "cellnet"
    pretrained: bool = True
    side: PositiveInt = 112
    depth: PositiveInt = 12
    schedule: Schedule = Schedule()


class Calibration(Strict):
    """The threshold is set to flag the share `val_flagged` of the healthy validation cells.

    The two rates are those that the slide rule should expect in a new lab, as measured in runs that leave one out.
    """

    val_flagged: Share = 0.004
    false_alarm_rate: Share = 0.01
    sensitivity: Annotated[Share, Field(gt=0)] = 0.5


class SmearData(Strict):
    """The rest of the data for a model that reads whole fields, and the schedule of its cell finder."""

    fields: Path = Path("fields")
    other: Path = Path("other")
    thick: Path = Path("thick")
    leave_out: tuple[str, ...] = ()
    diameter_scale: dict[str, PositiveFloat] = {}
    partly_marked: tuple[str, ...] = ()
    unmarked_may_be_infected: tuple[str, ...] = ()
    cell_diameter: dict[str, PositiveFloat] = {}
    encoder_from: str | None = None
    finder: Schedule = Schedule()
    classifier: Scorer = Scorer()
    screen: Scorer = Scorer()
    calibration: Calibration = Calibration()


class MalariaRecipe(ClassifyRecipe):
    smear: SmearData
