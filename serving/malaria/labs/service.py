"""The lab service learns from a lab's slides, and stores its error rates and its fit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from curvelens.models.errors import ConflictError, InputError, NotFoundError
from curvelens.models.validation import checked
from curvelens.serving.malaria.diagnosis import Basis
from curvelens.serving.malaria.labs.calibration import Calibration
from curvelens.serving.malaria.labs.examples import Examples
from curvelens.serving.malaria.labs.learning import FEWEST_PARASITES, Learned, learn
from curvelens.serving.malaria.labs.results import Lab, LabSlides
from curvelens.serving.malaria.rule import CELLS_FOR_NEGATIVE, false_alarm_rate, lower_bound
from curvelens.serving.malaria.slides.results import Slide
from curvelens.serving.malaria.slides.rows import find_slide, load_features, to_slide
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import LabRow

_MOST_FALSE_ALARMS = 0.05  # Slides with more unreviewed flags than this are taken to be infected. A judgement.


@dataclass(frozen=True)
class Labs:
    _database: Database

    def fit(self, name: str, slides: Sequence[str], *, replace: bool = False) -> Lab:
        """Learn from the decisions on these slides, and measure the lab's error rates.

        A slide with no confirmed cell is taken to be negative, so each of its flags is a false alarm. A dirty lab's
        negatives may read as `positive`. But so does a slide chosen by mistake, whose parasites would raise the rate
        and hide later ones. So it takes `replace` to overwrite a lab with such slides.
        """
        if not re.fullmatch(r"\w[\w .,'’()&-]{0,99}", name):
            raise InputError(f"{name!r} cannot name a lab. Use up to 100 letters, digits, spaces and simple marks.")
        ids = dict.fromkeys(checked(LabSlides, {"slides": slides}).slides)
        with self._database.reading() as session:
            rows = [find_slide(session, slide) for slide in ids]
            chosen, basis = [to_slide(row, fitted=False) for row in rows], Basis(**rows[0].basis)
            _check_slides(chosen)
            examples = Examples.of(chosen, partial(load_features, session))
        _check_cells(examples)
        learned = learn(examples, basis.flag_threshold)
        cells, flagged = int(examples.healthy.sum()), int(learned.flagged[examples.healthy].sum())
        rate, sensitivity = false_alarm_rate(flagged, cells), _sensitivity(examples, learned)
        # An unfinished review has found only the parasites that rank highest, and not all false alarms.
        if cells < CELLS_FOR_NEGATIVE or any(slide.queue_remaining for slide in chosen if slide.cells_confirmed):
            rate = max(rate, basis.false_alarm_rate)
            sensitivity = sensitivity if sensitivity and sensitivity < basis.sensitivity else None
        fit = Calibration(sensitivity=sensitivity, validation=learned.validation, machine=learned.machine)
        row = LabRow(name=name, model_hash=basis.model_hash, slides=len(chosen), cells=cells, flagged=flagged)
        row.false_alarm_rate, row.fit = rate, fit.model_dump_json(exclude_defaults=True).encode()
        with self._database.erasing() as session:
            if not replace and (present := session.get(LabRow, name)):
                _check_not_positive(chosen, present)
            session.merge(row)
        return _to_lab(row)

    def all(self) -> list[Lab]:
        with self._database.reading() as session:
            return [_to_lab(row) for row in session.scalars(select(LabRow).order_by(LabRow.name))]

    def remove(self, name: str) -> None:
        with self._database.erasing() as session:
            session.delete(_find(session, name))

    def calibration(self, name: str | None, model_hash: str) -> Calibration:
        """Load what the named lab changes in a diagnosis by this model. With no name, that is nothing."""
        if not name:
            return Calibration()
        with self._database.reading() as session:
            lab = _find(session, name)
        if lab.model_hash != model_hash:
            raise ConflictError(
                f"The lab {name} was fitted to another model. Fit it again, on slides that this one read."
            )
        return _to_calibration(lab)


def _find(session: Session, name: str) -> LabRow:
    if row := session.get(LabRow, name):
        return row
    raise NotFoundError(f"There is no lab {name!r}. Fit one from reviewed or negative slides first.")


def _to_calibration(row: LabRow) -> Calibration:
    """Read a lab's row. One of releases up to 0.4 has a rate, and no `fit`."""
    return Calibration.model_validate_json(row.fit or "{}").model_copy(
        update={"false_alarm_rate": row.false_alarm_rate}
    )


def _to_lab(row: LabRow) -> Lab:
    figures = _to_calibration(row).model_dump(exclude={"machine"})
    return Lab(
        name=row.name, model_hash=row.model_hash, slides=row.slides, cells=row.cells, flagged=row.flagged, **figures
    )


def _sensitivity(examples: Examples, learned: Learned) -> float | None:
    """Estimate it by its lower 80% confidence bound, since too high a figure would flatter the limit of detection."""
    if len(caught := learned.flagged[examples.confirmed]) < FEWEST_PARASITES:
        return None
    return lower_bound(max(1, int(caught.sum())), len(caught), 0.8)


def _check_slides(slides: Sequence[Slide]) -> None:
    if any(slide.synthetic for slide in slides):
        raise InputError("The example slide is synthetic, and says nothing about a lab.")
    if len({slide.model_hash for slide in slides}) > 1:
        raise ConflictError("These slides were read by different models. Choose those of one.")


def _check_cells(examples: Examples) -> None:
    cells = len(examples.flagged)
    if cells < CELLS_FOR_NEGATIVE and examples.confirmed.sum() < FEWEST_PARASITES:
        raise InputError(
            f"These slides have {cells:,} cells. It takes {CELLS_FOR_NEGATIVE:,}, or {FEWEST_PARASITES} confirmed "
            "parasites. Add more."
        )
    negative = ~examples.on_slides_with(examples.confirmed)
    if (unreviewed := (examples.flagged & ~examples.decided & negative).sum()) > _MOST_FALSE_ALARMS * negative.sum():
        raise InputError(
            f"{unreviewed / negative.sum():.1%} of the cells are flagged on the slides with no confirmed parasite. "
            "Are those negative, and clean? If not, review them first."
        )


def _check_not_positive(slides: Sequence[Slide], lab: LabRow) -> None:
    if positive := [
        slide.details.name for slide in slides if slide.verdict == "positive" and not slide.cells_confirmed
    ]:
        raise ConflictError(
            f"The lab {lab.name} has a rate of {lab.false_alarm_rate:.2%}, and the verdict is positive for "
            f"{', '.join(positive)}. Review those, leave them out or, if they are truly negative, replace the rate "
            "(`--overwrite` in the command, `replace` in the API).",
            code="lab_exists",
        )
