"""The slide service stores slides, adds and erases their fields, and records people's decisions on cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePath

from sqlalchemy import select
from sqlalchemy.orm import Session

from curvelens.models.errors import ConflictError, NotFoundError
from curvelens.models.images.sources import ImageSource
from curvelens.models.progress import ProgressCallback, no_progress
from curvelens.models.validation import checked
from curvelens.serving.inference.engine import Engine
from curvelens.serving.inference.model import Model
from curvelens.serving.malaria.diagnosis import Basis
from curvelens.serving.malaria.fields.pages import check_slide_size, split_pages
from curvelens.serving.malaria.labs.calibration import Calibration
from curvelens.serving.malaria.labs.service import Labs
from curvelens.serving.malaria.overlap.counting import views_of
from curvelens.serving.malaria.results import Cell, Decision, FieldReading, SlideDetails, SmearOptions
from curvelens.serving.malaria.slides import example
from curvelens.serving.malaria.slides.results import CellAddress, KeptField, SheetDecision, Slide, SlideEntry, SlideList
from curvelens.serving.malaria.slides.rows import (
    check_cell,
    find_field,
    find_slide,
    load_features,
    new_id,
    row_task,
    to_field,
    to_slide,
)
from curvelens.serving.results import Failure
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import DecisionRow, FieldRow, LabScoresRow, SlideRow
from curvelens.serving.text import matches

_NEWEST_FIRST = SlideRow.created_at.desc(), SlideRow.id


@dataclass(frozen=True)
class Slides:
    _engine: Engine
    _database: Database
    _labs: Labs

    def create(
        self,
        images: Sequence[ImageSource],
        options: SmearOptions,
        report: ProgressCallback = no_progress,
        *,
        synthetic: bool = False,
    ) -> Slide:
        check_slide_size(len(images))
        model = self._engine.model(options.model)
        basis = Basis.of(model)
        calibration = self._labs.calibration(options.lab, basis.model_hash)
        details = dict(options.details) | {"name": options.name or PurePath(images[0].name).stem[:200]}
        fields, slide = self._read(model, images, report), new_id()
        with self._database.writing() as session:
            now = datetime.now(UTC).replace(tzinfo=None)
            row = SlideRow(
                id=slide, created_at=now, synthetic=synthetic, basis=basis.model_dump(mode="json"), **details
            )
            session.add(_with_fields(row, fields))
            _calibrate(session, row, calibration)
        return self.get(slide)

    def create_example(self) -> Slide:
        return self.create(example.example_photos(), SmearOptions(name=example.NAME), synthetic=True)

    def get(self, slide: str) -> Slide:
        with self._database.reading() as session:
            return to_slide(find_slide(session, slide))

    def find(self, search: str = "", *, limit: int = 100, offset: int = 0) -> SlideList:
        """Find the slides whose name and patient hold each word of `search`, newest first."""
        with self._database.reading() as session:
            names = session.execute(select(SlideRow.id, SlideRow.name, SlideRow.patient).order_by(*_NEWEST_FIRST))
            found = [slide for slide, name, patient in names if not search or matches(search, name, patient)]
            page = select(SlideRow).where(SlideRow.id.in_(found[offset : offset + limit])).order_by(*_NEWEST_FIRST)
            entries = [
                SlideEntry(
                    id=row.id, name=row.name, patient=row.patient, read_at=row.basis["read_at"], synthetic=row.synthetic
                )
                for row in session.scalars(page)
            ]
        return SlideList(total=len(found), slides=entries)

    def update(self, slide: str, details: SlideDetails) -> Slide:
        """Change the details that were given, and leave the rest. A replaced name is erased from the disk."""
        replaces_text = not details.model_fields_set.isdisjoint(("name", "patient", "lab", "species"))
        with self._database.erasing() if replaces_text else self._database.writing() as session:
            row = find_slide(session, slide)
            if "lab" in details.model_fields_set:
                _calibrate(session, row, self._labs.calibration(details.lab, row.basis["model_hash"]))
            for name in details.model_fields_set:
                setattr(row, name, getattr(details, name))
        return self.get(slide)

    def delete(self, slide: str) -> None:
        with self._database.erasing() as session:
            session.delete(find_slide(session, slide))

    def add_fields(self, slide: str, images: Sequence[ImageSource], report: ProgressCallback = no_progress) -> Slide:
        """Read more photos into a slide. One that a lab's fit has scored is scored again, by that lab's present fit."""
        with self._database.reading() as session:
            row = find_slide(session, slide)
            basis, synthetic = Basis(**row.basis), row.synthetic
            self._present_fit(row)  # Fails now, and not after the photos have been read.
        if synthetic:
            raise ConflictError("Real photos do not belong on the synthetic example. Start a new slide.")
        model = self._engine.model(basis.model)
        if model.bundle.hash != basis.model_hash:
            raise ConflictError(f"The model {basis.model} has changed since it read this slide. Start a new slide.")
        fields = self._read(model, images, report)
        with self._database.writing() as session:
            row = _with_fields(find_slide(session, slide), fields)
            if calibration := self._present_fit(row):
                _calibrate(session, row, calibration)
        return self.get(slide)

    def remove_field(self, slide: str, field: str) -> Slide:
        """Erase a field. A decision on a cell that another photo also shows is copied to that photo."""
        with self._database.erasing() as session:
            removed = find_field(session, slide, field)
            for kept in to_slide(find_slide(session, slide)).results:
                if isinstance(kept, KeptField) and kept.id != field:
                    for place, cell in enumerate(kept.cells):
                        if cell.decision:
                            _store_decision(session, kept.id, place, cell.decision)
            session.delete(removed)
        return self.get(slide)

    def decide(self, slide: str, field: str, cell: int, decision: Decision | None) -> Slide:
        """Record a person's decision on a cell, in every photo that shows it. None withdraws the decision."""
        with self._database.writing() as session:
            for views in _views(session, slide, [CellAddress(field=field, cell=cell)]):
                for address in views:
                    _store_decision(session, *address, decision)
        return self.get(slide)

    def decide_sheet(self, slide: str, cells: Sequence[CellAddress], decision: Decision) -> Slide:
        """Give one decision to those of these cells that have none, such as `healthy` for "none is a parasite".

        The caller names the cells that it showed, so a cell that has joined the queue since is not cleared unseen.
        """
        sheet = checked(SheetDecision, {"cells": cells, "decision": decision})
        with self._database.writing() as session:
            for views in _views(session, slide, sheet.cells):
                if not any(cell.decision for cell in views.values()):
                    for address in views:
                        _store_decision(session, *address, decision)
        return self.get(slide)

    def _present_fit(self, row: SlideRow) -> Calibration | None:
        """Load the lab of a slide that a fit has scored, so that its new fields are scored like the rest."""
        if not (basis := Basis(**row.basis)).lab_fitted:
            return None
        try:
            return self._labs.calibration(row.lab, basis.model_hash)
        except (NotFoundError, ConflictError) as error:
            message = f"The fit of the lab {row.lab}, which scored this slide, is gone. Change the slide's lab first."
            raise ConflictError(message) from error

    def _read(self, model: Model, images: Sequence[ImageSource], report: ProgressCallback) -> list[FieldRow]:
        """Read the photos. Nothing is stored before the last report, so a `report` that raises changes nothing."""
        photos, rows = split_pages(images), list[FieldRow | Failure]()
        futures = self._engine.scheduler.submit(model.part(row_task), photos)
        try:
            for future in futures:
                rows += future.result()
                report("Reading", len(rows), len(photos))
        finally:
            for future in futures:
                future.cancel()
        return [FieldRow(id=new_id(), result=row.model_dump()) if isinstance(row, Failure) else row for row in rows]


def _calibrate(session: Session, row: SlideRow, calibration: Calibration) -> None:
    """Give a slide a lab's rates, and store its fit's scores beside the readings, which stay as they are."""
    row.basis = calibration.applied_to(Basis(**row.basis)).model_dump(mode="json")
    for field in row.fields:
        features = load_features(session, field.id) if calibration.machine else None
        scores = calibration.scores(FieldReading(**field.result), features) if features else {}
        field.lab_scores = (
            LabScoresRow(probabilities={str(cell): each for cell, each in scores.items()}) if scores else None
        )


def _views(session: Session, slide: str, cells: Sequence[CellAddress]) -> Iterator[dict[tuple[str, int], Cell]]:
    """Yield, for each of these cells, its view in every photo that shows it, by field id and cell index."""
    results = {row.id: to_field(row) for row in find_slide(session, slide).fields}
    fields = [each for each in results.values() if isinstance(each, KeptField)]
    indices = {field.id: at for at, field in enumerate(fields)}
    for address in cells:
        check_cell(results[find_field(session, slide, address.field).id], address.cell)
    for views in views_of(fields, [(indices[address.field], address.cell) for address in cells]):
        yield {(fields[view.field].id, view.place): view.cell for view in views}


def _store_decision(session: Session, field: str, cell: int, decision: Decision | None) -> None:
    if decision:
        session.merge(DecisionRow(field_id=field, cell=cell, decision=decision))
    elif earlier := session.get(DecisionRow, (field, cell)):
        session.delete(earlier)


def _with_fields(slide: SlideRow, fields: Sequence[FieldRow]) -> SlideRow:
    check_slide_size(len(slide.fields) + len(fields))
    for position, field in enumerate(fields, slide.fields[-1].position + 1 if slide.fields else 0):
        field.position = position
        slide.fields.append(field)
    return slide
