"""Pictures, reports and training data made from kept slides."""

import io
import zipfile
from dataclasses import dataclass
from functools import lru_cache

from PIL import Image
from sqlalchemy import select
from sqlalchemy.orm import Session

from curvelens.models.images.decode import decode
from curvelens.models.images.encode import encode
from curvelens.serving.reports.pictures import FieldPhoto
from curvelens.serving.reports.printable import render_report
from curvelens.serving.reports.tables import cell_table
from curvelens.serving.slides.rows import check_cell, find_field, find_slide, to_field, to_slide
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import FieldRow, SlideRow

_TRAINING_SIDE = 128


@dataclass(frozen=True)
class SlideFiles:
    _database: Database

    def overlay(self, slide: str, field: str) -> bytes:
        with self._database.reading() as session:
            threshold = find_slide(session, slide).basis["near_miss_threshold"]
            photo = _photo(session, find_field(session, slide, field))
        return encode(photo.overlay(threshold), "jpeg")

    def close_up(self, slide: str, field: str, cell: int) -> bytes:
        with self._database.reading() as session:
            photo = _photo(session, find_field(session, slide, field), cell)
        return encode(photo.close_up(photo.reading.cells[cell]), "jpeg", quality=95)

    def report(self, slide: str) -> str:
        with self._database.reading() as session:
            row = find_slide(session, slide)
            return render_report(to_slide(row), lambda at: _image(session, row.fields[at]), synthetic=row.synthetic)

    def cell_table(self, slide: str) -> bytes:
        with self._database.reading() as session:
            return cell_table(to_slide(find_slide(session, slide))).to_file()

    def corrections(self) -> bytes:
        """A zipped folder per class, of the red cells that people decided on real slides.

        A file's name starts with its slide's id, so that training can keep each slide in one part.
        """
        reviewed = select(FieldRow).join(SlideRow).where(FieldRow.decisions.any(), ~SlideRow.synthetic)
        buffer = io.BytesIO()
        with self._database.reading() as session, zipfile.ZipFile(buffer, "w") as archive:
            for row in session.scalars(reviewed):
                photo = _photo(session, row)
                for place, cell in enumerate(photo.reading.cells):
                    if cell.decision not in (None, "not_a_cell"):
                        label = "parasitized" if cell.infected else "uninfected"
                        name = f"{label}/{row.slide_id}_{row.id}_{place}_{cell.decision}.png"
                        archive.writestr(name, encode(photo.crop(cell, _TRAINING_SIDE), "png"))
        return buffer.getvalue()


def _photo(session: Session, row: FieldRow, with_cell: int = 0) -> FieldPhoto:
    return FieldPhoto(check_cell(to_field(row), with_cell), _image(session, row))


def _image(session: Session, row: FieldRow) -> Image.Image:
    """Read apart from its row, which would hold the bytes for as long as the session lasts."""
    return _decoded(session.scalar(select(FieldRow.photo).where(FieldRow.id == row.id)))


@lru_cache(maxsize=2)  # A page asks for many cells of one field in a row.
def _decoded(photo: bytes) -> Image.Image:
    return decode(photo).image
