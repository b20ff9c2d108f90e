"""Pictures, reports and training data are made from kept slides on request."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import IO

from PIL import Image
from sqlalchemy import select
from sqlalchemy.orm import Session

from curvelens.models.images.decode import decode
from curvelens.models.images.encode import encode
from curvelens.serving.csv_export import Table, Value
from curvelens.serving.malaria.reports.pictures import FieldPhoto
from curvelens.serving.malaria.reports.printable import render_report
from curvelens.serving.malaria.reports.tables import cell_table
from curvelens.serving.malaria.results import Cell
from curvelens.serving.malaria.slides.results import KeptField, Slide
from curvelens.serving.malaria.slides.rows import check_cell, find_field, find_slide, to_field, to_slide
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import FieldRow, SlideRow

FIELDS_FILE = "fields.zip"
"""This part of the export holds annotated fields, on which a tuned model is calibrated and validated."""

_TRAINING_SIDE = 128  # Pixels. A stored cell is at least 96 wide, where the photo allows.
# These bound the export, which is made in memory. A slide gives twice the fields that a negative verdict takes.
_MOST_FIELDS, _MOST_FIELDS_A_SLIDE, _MOST_FIELD_BYTES = 300, 30, 200_000_000


@dataclass(frozen=True)
class SlideFiles:
    _database: Database

    def overlay(self, slide: str, field: str) -> bytes:
        with self._database.reading() as session:
            row, field_row = find_slide(session, slide), find_field(session, slide, field)
            # From the whole slide, which knows the cells that other photos count and decide.
            reading = to_slide(row).results[row.fields.index(field_row)]
            photo = FieldPhoto(check_cell(reading, 0), _image(session, field))
            threshold = row.basis["near_miss_threshold"]
        return encode(photo.overlay(threshold), "jpeg")

    def close_up(self, slide: str, field: str, cell: int) -> bytes:
        with self._database.reading() as session:
            photo = FieldPhoto(check_cell(to_field(find_field(session, slide, field)), cell), _image(session, field))
        return encode(photo.close_up(photo.reading.cells[cell]), "jpeg", quality=95)

    def report(self, slide: str) -> str:
        with self._database.reading() as session:
            row = find_slide(session, slide)
            return render_report(to_slide(row), lambda at: _image(session, row.fields[at].id), synthetic=row.synthetic)

    def cell_table(self, slide: str) -> bytes:
        with self._database.reading() as session:
            return cell_table(to_slide(find_slide(session, slide))).to_file()

    def corrections(self) -> bytes:
        """Zip the red cells that people decided on real slides, in a folder per class, with `FIELDS_FILE`.

        A file's name starts with its slide's id, so that training can split the data by slide.
        """
        reviewed = select(SlideRow).where(SlideRow.fields.any(FieldRow.decisions.any()), ~SlideRow.synthetic)
        buffer = io.BytesIO()
        with self._database.reading() as session, zipfile.ZipFile(buffer, "w") as archive:
            fields: list[tuple[str, KeptField]] = []
            for slide in map(to_slide, session.scalars(reviewed.order_by(SlideRow.created_at.desc())).all()):
                counted = [each for each in slide.results if isinstance(each, KeptField) and each.counted]
                fields += [(slide.id, each) for each in counted[:_MOST_FIELDS_A_SLIDE]][: _MOST_FIELDS - len(fields)]
                _write_decided_cells(session, slide, archive)
            if archive.namelist():
                with archive.open(FIELDS_FILE, "w") as file:
                    _write_marked_fields(session, fields, file)
        return buffer.getvalue()


def _write_decided_cells(session: Session, slide: Slide, archive: zipfile.ZipFile) -> None:
    for position, place, cell in slide.counted_cells():
        if cell.decision not in (None, "not_a_cell") and isinstance(field := slide.results[position], KeptField):
            label = "parasitized" if cell.infected else "uninfected"
            crop = FieldPhoto(field, _image(session, field.id)).crop(cell, _TRAINING_SIDE)
            archive.writestr(f"{label}/{slide.id}_{field.id}_{place}_{cell.decision}.png", encode(crop, "png"))


def _write_marked_fields(session: Session, fields: Sequence[tuple[str, KeptField]], file: IO[bytes]) -> None:
    """Zip the photos of fields, each with its slide's id, beside a `cells.csv` in the photos' own pixels."""
    rows: list[Sequence[Value]] = []
    size = 0
    with zipfile.ZipFile(file, "w") as archive:
        for slide, field in fields:
            if (size := size + len(photo := _stored(session, field.id))) > _MOST_FIELD_BYTES:
                break
            archive.writestr(name := f"{slide}_{field.id}.jpg", photo)
            scale = _decoded(photo).width / field.width
            rows += [
                (name, *(round(scale * each, 1) for each in (cell.x, cell.y, cell.diameter)), _mark(cell))
                for cell in field.cells
                if cell.decision != "not_a_cell"
            ]
        archive.writestr("cells.csv", Table(("image", "x", "y", "diameter", "label"), rows).to_file())


def _mark(cell: Cell) -> str:
    """Give a cell's label. Unreviewed flags and cells counted elsewhere are `difficult`, which evaluation ignores."""
    if not cell.counted or (cell.flagged and cell.decision is None):
        return "difficult"
    return "gametocyte" if cell.decision == "gametocyte" else "parasitized" if cell.infected else "uninfected"


def _image(session: Session, field: str) -> Image.Image:
    return _decoded(_stored(session, field))


def _stored(session: Session, field: str) -> bytes:
    """Load a field's JPEG without its row, which would hold the bytes for as long as the session lasts."""
    return session.execute(select(FieldRow.photo).where(FieldRow.id == field)).scalar_one() or b""


@lru_cache(maxsize=2)  # A page asks for many cells of one field in a row.
def _decoded(photo: bytes) -> Image.Image:
    return decode(photo).image
