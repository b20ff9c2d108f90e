"""These are the request and response types of the smear routes."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from curvelens.models.validation import Strict
from curvelens.serving.results import Failure, Notice, Page

Verdict = Literal["positive", "review", "none_detected", "insufficient"]
Stage = Literal["ring", "trophozoite", "schizont", "gametocyte"]
Decision = Literal["infected", "gametocyte", "healthy", "not_a_cell"]


class SlideDetails(Strict):
    """A person may give these details when a slide is read, and edit them later."""

    name: str = Field("", max_length=200)
    patient: str = Field("", max_length=200)
    lab: str | None = Field(None, description="A lab whose own false-alarm rate the verdict should use.")
    red_cell_count: float | None = Field(None, ge=0.3, le=12, description="Millions per µL.")
    haematocrit: float | None = Field(None, ge=3, le=85, description="Percent. Used when there is no red-cell count.")


class SmearOptions(SlideDetails):
    model: str = "malaria"

    @property
    def details(self) -> SlideDetails:
        return SlideDetails(**self.model_dump(exclude={"model"}))


class Cell(BaseModel):
    """A red cell, in pixels of the upright photo. `flagged` is the prediction, and `infected` the result of review."""

    x: float
    y: float
    diameter: float
    probability: float
    flagged: bool
    infected: bool
    stage: Stage | None = None
    decision: Decision | None = None
    counted: bool = Field(True, description="False where another photo of the same cell counts in its place.")

    def decide(self, decision: Decision | None) -> None:
        self.decision = decision
        self.infected = decision in ("infected", "gametocyte") if decision else self.flagged


class CellPlace(NamedTuple):
    """A cell, with its field's index in a slide's results and its own index in that field."""

    field: int
    place: int
    cell: Cell

    @property
    def number(self) -> str:
        """Give the label that people see, such as 2.17, with field and cell counted from 1."""
        return f"{self.field + 1}.{self.place + 1}"


class FieldReading(BaseModel):
    name: str
    page: Page = None
    width: int
    height: int
    cells: list[Cell]
    warnings: list[Notice] = []
    counted: bool = Field(True, description="False for a repeat. Any flag or decision that it alone has still counts.")

    @property
    def faults(self) -> list[Notice]:
        """List the warnings about image quality, which keep this field from counting towards a negative verdict."""
        return [warning for warning in self.warnings if warning.code not in ("repeated", "overlapping")]


class Parasitaemia(BaseModel):
    """The percentage of red cells that are infected, with a 95% confidence interval."""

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
    parasites_per_ul: Density | None = Field(description="Asexual parasites, as labs count: no gametocytes.")
    gametocytes_per_ul: Density | None = None
    limit_of_detection_percent: float
    false_alarm_percent: float


class Diagnosis(Summary):
    details: SlideDetails
    read_at: datetime
    model: str
    model_hash: str
    near_miss_threshold: float
    results: Sequence[FieldReading | Failure]

    def counted_cells(self) -> Iterator[CellPlace]:
        for place, field in enumerate(self.results):
            if isinstance(field, FieldReading):
                yield from (CellPlace(place, index, cell) for index, cell in enumerate(field.cells) if cell.counted)

    def cells_to_check(self) -> list[CellPlace]:
        """List the cells to review by falling probability: flagged cells, near misses, and any that were decided."""
        places = self.counted_cells()
        wanted = (each for each in places if each.cell.probability >= self.near_miss_threshold or each.cell.decision)
        return sorted(wanted, key=lambda each: -each.cell.probability)
