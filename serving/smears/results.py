"""What the smear routes take and answer."""

from typing import Literal

from pydantic import BaseModel, Field

from curvelens.models.validation import Strict
from curvelens.serving.results import Failure, Notice

Verdict = Literal["positive", "review", "none_detected", "insufficient"]
Decision = Literal["infected", "gametocyte", "healthy", "not_a_cell"]


class SmearOptions(Strict):
    model: str = "malaria"
    lab: str | None = Field(None, description="A lab whose own false-alarm rate the verdict should use.")
    red_cell_count: float | None = Field(None, ge=0.3, le=12, description="Millions per µL.")
    haematocrit: float | None = Field(None, ge=3, le=85, description="Percent. Used when there is no red-cell count.")


class Cell(BaseModel):
    """A red cell, in pixels of the upright photo. `flagged` is the model's word, and `infected` the final one."""

    x: float
    y: float
    diameter: float
    probability: float
    flagged: bool
    infected: bool
    decision: Decision | None = None


class FieldReading(BaseModel):
    name: str
    width: int
    height: int
    cells: list[Cell]
    warnings: list[Notice] = []
    counted: bool = Field(True, description="False for a field that repeats an earlier one.")


class Parasitaemia(BaseModel):
    """Percent of red cells, with a 95% interval."""

    percent: float
    low: float
    high: float


class Density(BaseModel):
    value: int
    low: int
    high: int


class Summary(BaseModel):
    verdict: Verdict
    explanation: str
    cells_counted: int
    cells_infected: int
    gametocytes: int
    cells_to_review: int
    fields_needed: int = Field(description="How many more fields `none_detected` would take.")
    parasitaemia: Parasitaemia
    parasitaemia_without_gametocytes: Parasitaemia
    parasites_per_ul: Density | None
    limit_of_detection_percent: float
    false_alarm_percent: float


class Diagnosis(Summary):
    model: str
    model_hash: str
    results: list[FieldReading | Failure]
