"""Between a kept slide and its rows."""

import secrets
from collections.abc import Sequence
from typing import cast

from sqlalchemy.orm import Session

from curvelens.models.errors import NotFoundError
from curvelens.models.images.encode import encode
from curvelens.models.images.sources import ImageSource
from curvelens.serving.reports.pictures import FieldPhoto
from curvelens.serving.results import Failure
from curvelens.serving.slides.results import KeptFailure, KeptField, Slide
from curvelens.serving.smears.diagnosis import Basis, diagnose
from curvelens.serving.smears.reader import FieldReader
from curvelens.serving.smears.results import Decision, SlideDetails
from curvelens.serving.store.tables import FieldRow, SlideRow


def new_id() -> str:
    return secrets.token_hex(8)


def read_into_rows(reader: FieldReader, sources: Sequence[ImageSource]) -> list[FieldRow]:
    rows = []
    for field in map(reader.read, sources):
        if isinstance(field, Failure):
            rows.append(FieldRow(id=new_id(), result=field.model_dump()))
        else:
            photo = encode(FieldPhoto(field.reading, field.image).reduced(), "jpeg", quality=95)
            rows.append(FieldRow(id=new_id(), result=field.reading.model_dump(), photo=photo))
    return rows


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
