"""These are the request and response types of the routes for kept slides and labs."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field

from curvelens.models.validation import Strict
from curvelens.serving.malaria.results import Decision, Diagnosis, FieldReading
from curvelens.serving.results import Failure


class KeptField(FieldReading):
    id: str


class KeptFailure(Failure):
    id: str


class Slide(Diagnosis):
    id: str
    synthetic: bool
    results: Sequence[KeptField | KeptFailure]


class SlideEntry(BaseModel):
    id: str
    name: str
    patient: str
    read_at: datetime
    synthetic: bool


class SlideList(BaseModel):
    """One page of the slides that were found, newest first."""

    total: int
    slides: list[SlideEntry]


class CellDecision(Strict):
    decision: Decision | None = Field(description="Null withdraws the decision, so the prediction applies again.")


class NegativeSlides(Strict):
    slides: list[str] = Field(min_length=1, max_length=200, description="The ids of slides known to be negative.")
    replace: bool = Field(False, description="Overwrite the lab's rate even if a slide's verdict is `positive`.")


class Lab(BaseModel):
    name: str
    model_hash: str
    slides: int
    cells: int
    flagged: int
    false_alarm_rate: float


class LabList(BaseModel):
    labs: list[Lab]
