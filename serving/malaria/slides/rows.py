"""These functions find a kept slide's rows in the store, and convert them to results."""

import secrets
from typing import cast

from sqlalchemy import select
from sqlalchemy.orm import Session

from curvelens.models.errors import NotFoundError
from curvelens.models.images.encode import encode
from curvelens.models.images.sources import ImageSource
from curvelens.serving.inference.model import Model
from curvelens.serving.inference.tasks import Task
from curvelens.serving.malaria.diagnosis import Basis, diagnose
from curvelens.serving.malaria.fields.features import CellFeatures
from curvelens.serving.malaria.fields.reader import FieldReader
from curvelens.serving.malaria.reports.pictures import FieldPhoto
from curvelens.serving.malaria.results import Decision, SlideDetails
from curvelens.serving.malaria.slides.results import KeptFailure, KeptField, Slide
from curvelens.serving.store.tables import FieldRow, SlideRow


def new_id() -> str:
    return secrets.token_hex(8)


def row_task(model: Model) -> Task[FieldRow, FieldRow]:
    """Make the task that reads a photo into a row, which also holds a reduced copy of the photo."""
    reader = model.part(FieldReader)

    def read(source: ImageSource) -> FieldRow:
        field = reader.read(source)
        photo = encode(FieldPhoto(field.reading, field.image).reduced(), "jpeg", quality=95)
        features = field.features.to_bytes() if field.features else None
        return FieldRow(id=new_id(), result=field.reading.model_dump(), photo=photo, features=features)

    return Task.each(read)


def find_slide(session: Session, slide: str) -> SlideRow:
    if row := session.get(SlideRow, slide):
        return row
    raise NotFoundError(f"There is no slide {slide!r}.")


def find_field(session: Session, slide: str, field: str) -> FieldRow:
    if (row := session.get(FieldRow, field)) and row.slide_id == slide:
        return row
    raise NotFoundError(f"The slide {slide!r} has no field {field!r}.")


def to_slide(row: SlideRow, *, fitted: bool = True) -> Slide:
    """Diagnose a stored slide with its decisions and, if `fitted`, with the scores that its lab's fit gave it."""
    details = SlideDetails.model_validate(row, from_attributes=True)
    basis = Basis(**row.basis)
    scored = [(at, field.lab_scores) for at, field in enumerate(row.fields) if fitted and basis.lab_fitted]
    scores = {(at, int(cell)): value for at, own in scored if own for cell, value in own.probabilities.items()}
    diagnosis = diagnose([to_field(field) for field in row.fields], basis, details, scores)
    return Slide(id=row.id, synthetic=row.synthetic, **dict(diagnosis))


def to_field(row: FieldRow) -> KeptField | KeptFailure:
    if "error" in row.result:
        return KeptFailure(id=row.id, **row.result)
    field = KeptField(id=row.id, **row.result)
    for decided in row.decisions:
        field.cells[decided.cell].decide(cast(Decision, decided.decision))
    return field


def load_features(session: Session, field: str) -> CellFeatures | None:
    """Load the embeddings of a field's suspects, if its model gave any."""
    stored = session.scalar(select(FieldRow.features).where(FieldRow.id == field))
    return CellFeatures.from_bytes(stored) if stored else None


def check_cell(field: KeptField | KeptFailure, cell: int) -> KeptField:
    if isinstance(field, KeptField) and 0 <= cell < len(field.cells):
        return field
    raise NotFoundError(f"The field {field.id!r} has no cell {cell}.")
