"""Setting a field reader's threshold on validation fields, through the scorer that serving uses."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy.special import logit

from curvelens.models.bundle.manifest import GraphFiles, SmearSettings
from curvelens.models.bundle.runtime import Session
from curvelens.serving.inference.detections import Detections
from curvelens.serving.malaria.fields.cascade import CascadeScorer
from curvelens.training.tasks.malaria.data.fields import Field
from curvelens.training.tasks.malaria.data.marks import HEALTHY
from curvelens.training.tasks.malaria.settings import Calibration

_ODDS_SCALE = 1.5  # Heavy augmentation leaves the networks less sure than real fields warrant. A judgement.
_NEAR_MISS = 0.2


def calibrated(
    screen: Session, classifier: Session, detector: GraphFiles, fields: Sequence[Field], wanted: Calibration
) -> SmearSettings:
    """Shift the log odds so that even odds, from which a cell is flagged, lie at the wanted share of healthy cells."""
    unshifted = SmearSettings(
        finder=detector,
        odds_scale=1,
        odds_shift=0,  # Lower than it will be, so that the classifier sees every cell near the threshold.
        flag_threshold=0.5,
        near_miss_threshold=_NEAR_MISS,
        false_alarm_rate=wanted.false_alarm_rate,
        sensitivity=wanted.sensitivity,
    )
    scorer, healthy = CascadeScorer(screen, classifier, unshifted), []
    for field in fields:
        if len((red := field.marks[field.marks.red]).labels):
            cells = Detections.around(red.circles[:, :2], red.circles[:, 2], np.ones(len(red.labels)))
            healthy.append(scorer.score(Image.fromarray(field.pixels), cells).probabilities[red.labels == HEALTHY])
    threshold = float(logit(np.quantile(np.concatenate(healthy), 1 - wanted.val_flagged).clip(1e-6, 1 - 1e-6)))
    return unshifted.model_copy(update={"odds_scale": _ODDS_SCALE, "odds_shift": -_ODDS_SCALE * threshold})
