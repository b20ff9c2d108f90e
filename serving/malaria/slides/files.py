"""Pictures, reports and training data are made from kept slides on request."""

import io
import zipfile
from dataclasses import dataclass
from functools import lru_cache

from PIL import Image
from sqlalchemy import select
from sqlalchemy.orm import Session

from curvelens.models.images.decode import decode
from curvelens.models.images.encode import encode
from curvelens.models.images.sources import ImageSource
from curvelens.serving.inference.scheduler import Scheduler
from curvelens.serving.inference.tasks import Task
from curvelens.serving.malaria.reports.pictures import FieldPhoto
from curvelens.serving.malaria.reports.printable import render_report
from curvelens.serving.malaria.reports.tables import cell_table
from curvelens.serving.malaria.slides.results import KeptField, Slide
from curvelens.serving.malaria.slides.rows import check_cell, find_field, find_slide, to_field, to_slide
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import FieldRow, SlideRow

_TRAINING_SIDE = 128  # Pixels. A stored cell is at least 96 wide, where the photo allows.
_DECODE = Task.each(lambda source: decode(source.read()).image)


@dataclass(frozen=True)
class SlideFiles:
    _scheduler: Scheduler
    _database: Database

    def overlay(self, slide: str, field: str) -> bytes:
        with self._database.reading() as session:
            row, field_row = find_slide(session, slide), find_field(session, slide, field)
            # From the whole slide, which knows the cells that other photos count and decide.
            reading = to_slide(row).results[row.fields.index(field_row)]
            photo = FieldPhoto(check_cell(reading, 0), self._image(session, field))
            threshold = row.basis["near_miss_threshold"]
        return encode(photo.overlay(threshold), "jpeg")

    def close_up(self, slide: str, field: str, cell: int) -> bytes:
        with self._database.reading() as session:
            photo = FieldPhoto(
                check_cell(to_field(find_field(session, slide, field)), cell), self._image(session, field)
            )
        return encode(photo.close_up(photo.reading.cells[cell]), "jpeg", quality=95)

    def report(self, slide: str) -> str:
        with self._database.reading() as session:
            row = find_slide(session, slide)
            return render_report(
                to_slide(row), lambda at: self._image(session, row.fields[at].id), synthetic=row.synthetic
            )

    def cell_table(self, slide: str) -> bytes:
        with self._database.reading() as session:
            return cell_table(to_slide(find_slide(session, slide))).to_file()

    def corrections(self) -> bytes:
        """Zip the red cells that people decided on real slides, in a folder per class.

        A file's name starts with its slide's id, so that training can split the data by slide.
        """
        reviewed = select(SlideRow).where(SlideRow.fields.any(FieldRow.decisions.any()), ~SlideRow.synthetic)
        buffer = io.BytesIO()
        with self._database.reading() as session, zipfile.ZipFile(buffer, "w") as archive:
            for slide in map(to_slide, session.scalars(reviewed).all()):
                self._write_decided_cells(session, slide, archive)
        return buffer.getvalue()

    def _write_decided_cells(self, session: Session, slide: Slide, archive: zipfile.ZipFile) -> None:
        for position, place, cell in slide.counted_cells():
            if cell.decision not in (None, "not_a_cell") and isinstance(field := slide.results[position], KeptField):
                label = "parasitized" if cell.infected else "uninfected"
                crop = FieldPhoto(field, self._image(session, field.id)).crop(cell, _TRAINING_SIDE)
                archive.writestr(f"{label}/{slide.id}_{field.id}_{place}_{cell.decision}.png", encode(crop, "png"))

    def _image(self, session: Session, field: str) -> Image.Image:
        """Load a field's JPEG without its row, which would hold the bytes for as long as the session lasts."""
        photo = session.execute(select(FieldRow.photo).where(FieldRow.id == field)).scalar_one()
        return _decoded(self._scheduler, photo or b"")


@lru_cache(maxsize=2)  # A page asks for many cells of one field in a row.
def _decoded(scheduler: Scheduler, photo: bytes) -> Image.Image:
    return scheduler.run_one(_DECODE, ImageSource.from_bytes(photo))
