"""The recipe of a model that reads whole fields."""

from pathlib import Path

from pydantic import PositiveFloat

from curvelens.models.validation import Strict
from curvelens.training.engine.settings import Schedule
from curvelens.training.tasks.classify.settings import ClassifyRecipe


class SmearData(Strict):
    """The rest of the data for a model that reads whole fields, and the schedule of its cell finder."""

    fields: Path = Path("fields")
    other: Path = Path("other")
    leave_out: tuple[str, ...] = ()
    diameter_scale: dict[str, PositiveFloat] = {}
    partly_marked: tuple[str, ...] = ()
    finder: Schedule = Schedule()


class MalariaRecipe(ClassifyRecipe):
    smear: SmearData
