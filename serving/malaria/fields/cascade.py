"""Scoring a field's cells in two passes: a small network screens them all, and a larger one judges the suspects."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
import scipy
from numpy.typing import NDArray
from PIL import Image

from curvelens.models.bundle.manifest import SmearSettings
from curvelens.models.bundle.runtime import Session
from curvelens.models.images.decode import Pixels
from curvelens.serving.inference.detections import Detections
from curvelens.serving.malaria.fields.heatmaps import RED_CELL
from curvelens.serving.malaria.fields.scores import CellScores, run_in_batches
from curvelens.serving.malaria.fields.stain import DIAMETER, Stain, cut_crops
from curvelens.serving.malaria.results import Stage

HEALTHY_CLASS, INFECTED_CLASS, OTHER_CLASS = CLASSES = range(3)
STAGES: tuple[Stage, ...] = get_args(Stage)

# These were chosen on the training and validation fields of labs left out.
_CENTRING, _BASELINE_PERCENTILE = 0.7, 75
"""Most cells of a field are healthy, so their log odds show how far its stain and dirt mislead the screen. This share
of that percentile is taken from every cell."""
_PLAINLY_INFECTED = 1.0  # Such log odds stay out of the baseline, or a heavy infection would hide itself.
_OTHER_DISCOUNT = 1.0
"""Taken from the logit of "something else", since a late stage in a new stain can pass for a white cell. At 4, the
white cells of a new lab were flagged."""
_SUSPICIOUS = 0.08  # The screen's probability from which the classifier looks too.
_FEWEST_SUSPECTS = 3
_CLASSIFIER_WEIGHT = 0.5
_WORTH_SHOWING = 0.05  # The probability from which an object that is no red cell is listed among the cells.


@dataclass(frozen=True)
class CascadeScorer:
    screen: Session
    classifier: Session
    settings: SmearSettings

    def score(self, image: Image.Image, found: Detections) -> CellScores:
        """Score every find. One that is no red cell is kept only if it looks at all infected."""
        crops = _normalised_crops(image, found)
        logits = run_in_batches(self.screen, crops)["logits"]
        is_found_red = found.class_id == RED_CELL
        screened = infection_logits(logits)
        ordinary = screened[is_found_red & (screened < _PLAINLY_INFECTED)]
        baseline = _CENTRING * np.percentile(ordinary, _BASELINE_PERCENTILE) if len(ordinary) else 0
        first = self._calibrated(screened - baseline)
        suspects = np.flatnonzero(first >= min(_SUSPICIOUS, np.sort(first)[-_FEWEST_SUSPECTS:][0]))
        judged = run_in_batches(self.classifier, crops[suspects])
        logits[suspects] += _CLASSIFIER_WEIGHT * (judged["logits"] - logits[suspects])
        probabilities = self._calibrated(infection_logits(logits) - baseline)
        is_red = is_found_red & (logits[:, : len(CLASSES)].argmax(axis=1) != OTHER_CLASS)
        return CellScores(
            probabilities=probabilities,
            is_red=is_red,
            kept=is_red | (probabilities >= _WORTH_SHOWING),
            stages=[STAGES[each] for each in logits[:, len(CLASSES) :].argmax(axis=1)],
            embeddings=dict(zip(suspects.tolist(), judged["embedding"], strict=True)),
        )

    def _calibrated(self, log_odds: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(scipy.special.expit(self.settings.odds_scale * log_odds + self.settings.odds_shift))


def infection_logits(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """Give the log odds that each object is an infected cell, and neither a healthy one nor something else."""
    return logits[:, INFECTED_CLASS] - np.logaddexp(logits[:, HEALTHY_CLASS], logits[:, OTHER_CLASS] - _OTHER_DISCOUNT)


def _normalised_crops(image: Image.Image, found: Detections) -> Pixels:
    """Cut all finds at one magnification, so that an enlarged cell looks enlarged."""
    factor = DIAMETER / float(np.median(found.diameters[found.class_id == RED_CELL]))
    size = round(image.width * factor), round(image.height * factor)
    view, found = np.asarray(image.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)), found.mapped(factor)
    return cut_crops(Stain.of(view, found[found.class_id == RED_CELL].circles).normalised(view), found.centres)
