"""These are the request and response types of the smear routes."""

import operator
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, Field

from curvelens.models.validation import Strict
from curvelens.serving.results import Failure, Notice, Page

Verdict = Literal["positive", "review", "none_detected", "insufficient"]
Stage = Literal["ring", "trophozoite", "schizont", "gametocyte"]
Decision = Literal["infected", "healthy", "not_a_cell", Stage]
"""`infected` confirms a cell and leaves its suggested stage. A stage confirms it and sets the stage."""
Species = Literal["falciparum", "vivax", "ovale", "malariae", "knowlesi", "mixed"]

STAGES: dict[str, Stage] = {stage: stage for stage in get_args(Stage)}
USUAL_RED_CELL_COUNT = 5  # Millions per µL: the customary figure where a slide has no blood count.


class SlideDetails(Strict):
    """A person may give these details when a slide is read, and edit them later."""

    name: str = Field("", max_length=200)
    patient: str = Field("", max_length=200)
    lab: str | None = Field(None, description="A lab whose own fit and error rates the verdict should use.")
    species: Species | None = Field(None, description="As a person identified it. The model names no species.")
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
    stage: Stage | None = Field(None, description="The stage that a person gave, or else the suggested one.")
    decision: Decision | None = None
    suggested_stage: Stage | None = Field(
        default_factory=lambda cell: None if cell["decision"] else cell["stage"], exclude_if=operator.not_
    )
    counted: bool = Field(True, description="False where another photo of the same cell counts in its place.")

    @property
    def confirmed(self) -> bool:
        return self.decision == "infected" or self.decision in STAGES

    def decide(self, decision: Decision | None) -> None:
        """Apply a person's decision, or the prediction if it is None."""
        self.decision = decision
        self.infected = self.confirmed if decision else self.flagged
        self.stage = STAGES.get(decision or "", self.suggested_stage) if self.infected else None

    def rescore(self, probability: float, flag_threshold: float) -> None:
        """Replace the prediction with that of a lab's fit. A decision stands."""
        self.probability, self.flagged = probability, probability >= flag_threshold
        self.decide(self.decision)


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
    gametocytes: int = Field(description="Those that a person marked so.")
    stages: dict[Stage, int] = Field(description="The infected cells that have a stage, suggested or corrected.")
    cells_to_review: int = Field(description="Flagged cells that nobody has decided.")
    queue_remaining: int = Field(description="Cells that a person must still decide before `none_detected`.")
    fields_needed: int = Field(description="How many more fields `none_detected` would take.")
    parasitaemia: Parasitaemia
    parasitaemia_without_gametocytes: Parasitaemia
    parasites_per_ul: Density | None = Field(description="Asexual parasites, as labs count: no gametocytes.")
    gametocytes_per_ul: Density | None = None
    limit_of_detection_percent: float
    limit_of_detection_per_ul: int | None = Field(
        description="At the slide's blood count, or else at 5 million red cells per µL. Null without a faultless field."
    )
    sensitivity_percent: float
    false_alarm_percent: float

    @property
    def cells_confirmed(self) -> int:
        return self.cells_infected - self.cells_to_review


class Diagnosis(Summary):
    details: SlideDetails
    read_at: datetime
    model: str
    model_hash: str
    near_miss_threshold: float
    results: Sequence[FieldReading | Failure]
    queue: list[tuple[int, int]] = Field(
        description="The cells to review, most suspicious first, as indices into `results` and that field's `cells`."
    )

    def counted_cells(self) -> Iterator[CellPlace]:
        return counted_cells(self.results)

    def cells_to_check(self) -> list[CellPlace]:
        """List the cells of the review queue, decided or not, the most suspicious first."""
        fields = {at: field for at, field in enumerate(self.results) if isinstance(field, FieldReading)}
        return [CellPlace(field, place, fields[field].cells[place]) for field, place in self.queue]


def counted_cells(results: Sequence[FieldReading | Failure]) -> Iterator[CellPlace]:
    """Yield each cell of a slide once, from the photo in which it counts."""
    for place, field in enumerate(results):
        if isinstance(field, FieldReading):
            yield from (CellPlace(place, index, cell) for index, cell in enumerate(field.cells) if cell.counted)
