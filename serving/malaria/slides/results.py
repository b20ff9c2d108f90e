"""These are the request and response types of the routes for kept slides."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field

from curvelens.models.validation import Strict
from curvelens.serving.malaria.results import CellPlace, Decision, Diagnosis, FieldReading
from curvelens.serving.results import Failure


class KeptField(FieldReading):
    id: str


class KeptFailure(Failure):
    id: str


class CellAddress(Strict):
    field: str = Field(description="The field's id.")
    cell: int = Field(description="An index into the field's `cells`, from 0.")


class Slide(Diagnosis):
    id: str
    synthetic: bool
    results: Sequence[KeptField | KeptFailure]

    def address(self, each: CellPlace) -> CellAddress:
        """Name a cell by its field's id, which stays valid when other fields are added or erased."""
        return CellAddress(field=self.results[each.field].id, cell=each.place)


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


class SheetDecision(Strict):
    """One decision for the cells that a person was shown together. A cell that has a decision keeps it."""

    cells: list[CellAddress] = Field(min_length=1, max_length=1000)
    decision: Decision
