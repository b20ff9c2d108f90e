"""Writing a tuned smear model. Its encoder reads fields only where held-out slides show that it beats its parent."""

import logging
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import binom

from curvelens.models.bundle.folder import Bundle, amend_manifest
from curvelens.models.bundle.manifest import GraphFiles, SmearSettings
from curvelens.models.bundle.runtime import Session
from curvelens.serving.inference.model import Model
from curvelens.serving.malaria.fields.reader import FieldReader
from curvelens.serving.malaria.fields.scoring import score_cells
from curvelens.serving.malaria.rule import false_alarm_rate
from curvelens.training.engine.export.bundle import served_session
from curvelens.training.engine.export.graph import run_all
from curvelens.training.engine.warm_start import with_own_limit
from curvelens.training.tasks.classify.export import write_graphs
from curvelens.training.tasks.malaria import calibration
from curvelens.training.tasks.malaria.corrections import CorrectionTraining
from curvelens.training.tasks.malaria.data.marks import HEALTHY, Marks
from curvelens.training.tasks.malaria.data.reviewed import FEWEST_SLIDES, ReviewedField
from curvelens.training.tasks.malaria.evaluation import Readings, evaluate_fields, misjudged, tally_fields
from curvelens.training.tasks.malaria.export import write_rejecting_manifest

_FEWEST_INFECTED = 20
"""Catching all of twenty shows a sensitivity of 86% or more, with 95% confidence."""
_FEWEST_HEALTHY = 500
_LEAST_FOUND = 0.99
_CHANCE = 0.05
_FOR_FIELDS = "field-"

logger = logging.getLogger(__name__)


def write_corrected(
    training: CorrectionTraining,
    parent: Bundle,
    held_out: Sequence[ReviewedField],
    load: Callable[[Bundle], Model],
    folder: Path,
) -> None:
    """The finder, the temperature and the threshold of familiarity stay: the anchors keep the last two true."""
    its, described = parent.manifest, write_graphs(training, folder)
    assert its.smear
    assert its.encoder
    session, finder = served_session(described["encoder"], folder), _copy(parent, its.smear.finder, folder)
    outputs = run_all(session, training.classes.val.inputs)
    finish = partial(write_rejecting_manifest, training, outputs, its.familiarity_threshold or 0, folder, **described)
    marks, photos = [field.marks for field in held_out], [field.photo for field in held_out]
    theirs, readings = load(parent).part(FieldReader).readings(photos), {}

    if not (reason := _reason_not_to_try(marks)):
        finish(smear=(smear := _calibrated(session, finder, held_out, its.input_size[0])))
        ours = load(Bundle.open(folder)).part(FieldReader).readings(photos)
        reason = reason_to_keep_parent(marks, ours, theirs)
    if reason:
        encoder = _copy(parent, its.graphs.get("cell_classifier", its.encoder), folder, _FOR_FIELDS)
        finish(smear=its.smear, graphs={"cell_classifier": encoder})
        readings["held-out reviewed fields"] = theirs
        limit = f"reads fields exactly as {parent.name} does, because {reason}. It is tuned for single cells alone."
    else:
        finish(smear=_with_measured_rates(smear, tally_fields(marks, ours), its.smear))
        readings |= {"held-out reviewed fields": ours, f"the same fields, as {parent.name} reads them": theirs}
        limit = (
            f"reads fields with its tuned encoder, which beat {parent.name} on {len(photos)} held-out fields. "
            "Its rates hold for that lab alone, and leave out any parasite that the review overlooked."
        )
    logger.warning("This model %s", limit)
    figures = {title: evaluate_fields(marks, each).figures for title, each in readings.items() if held_out}
    amend_manifest(folder, figures=figures, card=with_own_limit(training.recipe.card, limit))


def reason_to_keep_parent(marks: Sequence[Marks], ours: Readings, theirs: Readings) -> str | None:
    """A tie goes to the parent, which has been checked on far more.

    Reviews confirm mostly what the parent showed, and an undecided cell counts as healthy. Both favour the parent.
    """
    tuned, parent = tally_fields(marks, ours), tally_fields(marks, theirs)
    if tuned["infected caught"] < parent["infected caught"]:
        counts = f"{tuned['infected caught']} of {tuned['infected']} held-out infected cells"
        return f"the tuned encoder caught {counts}, against {parent['infected caught']}"
    allowed = max(parent["healthy flagged"], np.ceil(calibration.MOST_FLAGGED_HEALTHY * tuned["healthy found"]))
    if tuned["healthy flagged"] > allowed:
        counts = f"{tuned['healthy flagged']} held-out healthy cells"
        return f"the tuned encoder flagged {counts}, against {parent['healthy flagged']}"
    if tuned["matched"] < _LEAST_FOUND * parent["matched"]:
        return f"the tuned encoder counted {tuned['matched']:,} held-out red cells, against {parent['matched']:,}"
    now, before = misjudged(marks, ours), misjudged(marks, theirs)
    # A flag on something that the review never took for a red cell may be a parasite, but counts as a mistake.
    unmarked = max(0, tuned["unmarked flagged"] - parent["unmarked flagged"])
    mended, broken = int(np.sum(before & ~now)), int(np.sum(now & ~before)) + unmarked
    if binom.cdf(broken, mended + broken, 0.5) > _CHANCE:  # McNemar's exact test, one-sided.
        return f"tuning mended {mended} held-out cells and spoiled {broken}, which is no clear gain"
    return None


def _reason_not_to_try(marks: Sequence[Marks]) -> str | None:
    if not marks:
        return f"no reviewed slide was held out to check on, which takes an export of {FEWEST_SLIDES} slides or more"
    infected = sum(int(each.infected.sum()) for each in marks)
    healthy = sum(int(np.sum(each.labels == HEALTHY)) for each in marks)
    if infected < _FEWEST_INFECTED or healthy < _FEWEST_HEALTHY:
        return (
            f"the held-out slides have {infected} infected and {healthy:,} healthy cells, "
            f"and a check takes {_FEWEST_INFECTED} and {_FEWEST_HEALTHY}"
        )
    return None


def _calibrated(session: Session, finder: GraphFiles, fields: Sequence[ReviewedField], size: int) -> SmearSettings:
    log_odds, infected = [], []
    for field in fields:
        if (known := field.marks.infected | (field.marks.labels == HEALTHY)).any():
            log_odds.append(score_cells(session, field.crops(known, size))[0])
            infected.append(field.marks.infected[known])
    return calibration.smear_settings(finder, np.concatenate(log_odds), np.concatenate(infected))


def _with_measured_rates(smear: SmearSettings, counts: Counter[str], parents: SmearSettings) -> SmearSettings:
    """Through the whole reader. Confirmed cells lean to those that are easy to see, so the parent's rate caps it."""
    sensitivity = min(parents.sensitivity, calibration.sensitivity(counts["infected caught"], counts["infected"]))
    rate = false_alarm_rate(counts["flagged"] - counts["infected caught"], counts["found"] - counts["infected found"])
    return smear.model_copy(update={"sensitivity": sensitivity, "false_alarm_rate": rate})


def _copy(parent: Bundle, files: GraphFiles, folder: Path, prefix: str = "") -> GraphFiles:
    names = {role: prefix + name.removeprefix(prefix) for role, name in files if name}
    for role, name in names.items():
        shutil.copyfile(parent.path(getattr(files, role)), folder / name)
    return GraphFiles(**names)
