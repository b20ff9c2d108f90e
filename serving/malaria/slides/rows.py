"""These functions find a kept slide's rows in the store, and convert them to results."""

import secrets
from typing import cast

from sqlalchemy.orm import Session

from curvelens.models.errors import NotFoundError
from curvelens.models.images.encode import encode
from curvelens.models.images.sources import ImageSource
from curvelens.serving.inference.model import Model
from curvelens.serving.inference.tasks import Task
from curvelens.serving.malaria.diagnosis import Basis, diagnose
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
        return FieldRow(id=new_id(), result=field.reading.model_dump(), photo=photo)

    return Task.each(read)


def find_slide(session: Session, slide: str) -> SlideRow:
    if row := session.get(SlideRow, slide):
        return row
    raise NotFoundError(f"There is no slide {slide!r}.")


def find_field(session: Session, slide: str, field: str) -> FieldRow:
    if (row := session.get(FieldRow, field)) and row.slide_id == slide:
        return row
    raise NotFoundError(f"The slide {slide!r} has no field {field!r}.")


def to_slide(row: SlideRow) -> Slide:
    details = SlideDetails.model_validate(row, from_attributes=True)
    diagnosis = diagnose([to_field(field) for field in row.fields], Basis(**row.basis), details)
    return Slide(id=row.id, synthetic=row.synthetic, **dict(diagnosis))


def to_field(row: FieldRow) -> KeptField | KeptFailure:
    if "error" in row.result:
        return KeptFailure(id=row.id, **row.result)
    field = KeptField(id=row.id, **row.result)
    for decided in row.decisions:
        field.cells[decided.cell].decide(cast(Decision, decided.decision))
    return field


def check_cell(field: KeptField | KeptFailure, cell: int) -> KeptField:
    if isinstance(field, KeptField) and 0 <= cell < len(field.cells):
        return field
    raise NotFoundError(f"The field {field.id!r} has no cell {cell}.")
