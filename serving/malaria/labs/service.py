"""The lab service measures and stores each lab's own false-alarm rate."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from curvelens.models.errors import ConflictError, InputError, NotFoundError
from curvelens.serving.malaria.diagnosis import Basis
from curvelens.serving.malaria.rule import CELLS_FOR_NEGATIVE, false_alarm_rate
from curvelens.serving.malaria.slides.results import Lab, Slide
from curvelens.serving.malaria.slides.rows import find_slide, to_slide
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import LabRow

_MOST_FALSE_ALARMS = 0.05  # Slides with more flags than this are taken to be infected. A judgement.


@dataclass(frozen=True)
class Labs:
    _database: Database

    def fit(self, name: str, slides: Sequence[str], *, replace: bool = False) -> Lab:
        """Count what the model flagged on slides known to be negative, whether or not a person overruled it.

        A dirty lab's negatives may read as `positive`. But so does a slide chosen by mistake, whose parasites would
        raise the rate and hide later ones. So it takes `replace` to overwrite a rate with such slides.
        """
        if not re.fullmatch(r"\w[\w .,'’()&-]{0,99}", name):
            raise InputError(f"{name!r} cannot name a lab. Use up to 100 letters, digits, spaces and simple marks.")
        with self._database.reading() as session:
            negatives = [to_slide(find_slide(session, slide)) for slide in dict.fromkeys(slides)]
        _check_negatives(negatives)
        flags = [each.cell.flagged for slide in negatives for each in slide.counted_cells()]
        cells, flagged = len(flags), sum(flags)
        if cells < CELLS_FOR_NEGATIVE:
            raise InputError(f"These slides have {cells:,} cells, and it takes {CELLS_FOR_NEGATIVE:,}. Add more.")
        if flagged > _MOST_FALSE_ALARMS * cells:
            raise InputError(f"{flagged / cells:.1%} of these cells are flagged. Are the slides negative, and clean?")
        lab = Lab(
            name=name,
            model_hash=negatives[0].model_hash,
            slides=len(negatives),
            cells=cells,
            flagged=flagged,
            false_alarm_rate=false_alarm_rate(flagged, cells),
        )
        with self._database.writing() as session:
            if not replace and (present := session.get(LabRow, name)):
                _check_not_positive(negatives, present)
            session.merge(LabRow(**dict(lab)))
        return lab

    def all(self) -> list[Lab]:
        with self._database.reading() as session:
            rows = session.scalars(select(LabRow).order_by(LabRow.name))
            return [Lab.model_validate(row, from_attributes=True) for row in rows]

    def remove(self, name: str) -> None:
        with self._database.erasing() as session:
            session.delete(_find(session, name))

    def applied(self, name: str | None, basis: Basis) -> Basis:
        """Copy `basis` with the named lab's false-alarm rate, or without a lab's rate if `name` is None."""
        rate = None
        if name:
            with self._database.reading() as session:
                lab = _find(session, name)
                if lab.model_hash != basis.model_hash:
                    raise ConflictError(f"The lab {name} measured its rate with another model. Fit it again.")
                rate = lab.false_alarm_rate
        return basis.model_copy(update={"lab_false_alarm_rate": rate})


def _find(session: Session, name: str) -> LabRow:
    if row := session.get(LabRow, name):
        return row
    raise NotFoundError(f"There is no lab {name!r}. Fit one from negative slides first.")


def _check_not_positive(slides: Sequence[Slide], lab: LabRow) -> None:
    if positive := [slide.details.name for slide in slides if slide.verdict == "positive"]:
        raise ConflictError(
            f"The lab {lab.name} has a rate of {lab.false_alarm_rate:.2%}, and the verdict is positive for "
            f"{', '.join(positive)}. Leave those out or, if they are truly negative, replace the rate "
            "(`--overwrite` in the command, `replace` in the API).",
            code="lab_exists",
        )


def _check_negatives(slides: Sequence[Slide]) -> None:
    for slide in slides:
        if slide.synthetic:
            raise InputError("The example slide is synthetic, and says nothing about a lab.")
        if slide.cells_infected > slide.cells_to_review:
            raise InputError(f"A person confirmed an infected cell on {slide.details.name}, so it is not negative.")
        if slide.model_hash != slides[0].model_hash:
            raise ConflictError("These slides were read by different models. Choose those of one.")
