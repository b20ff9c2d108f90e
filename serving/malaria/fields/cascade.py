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

_SUSPICIOUS = -3.0
_FEWEST_SUSPECTS = 3
_WORTH_SHOWING = -2.0


@dataclass(frozen=True)
class CascadeScorer:
    screen: Session
    classifier: Session
    settings: SmearSettings

    def score(self, image: Image.Image, found: Detections) -> CellScores:
        """Score every find. One that is no red cell is kept only if it looks at all infected."""
        crops = _normalised_crops(image, found)
        logits = run_in_batches(self.screen, crops)["logits"]
        screened = infection_logits(logits)
        lowest = min(_SUSPICIOUS, np.sort(screened)[-_FEWEST_SUSPECTS:][0])
        suspects = np.flatnonzero(screened >= lowest)
        judged = run_in_batches(self.classifier, crops[suspects])
        logits[suspects] = (logits[suspects] + judged["logits"]) / 2
        log_odds = infection_logits(logits)
        is_red = (found.class_id == RED_CELL) & (logits[:, : len(CLASSES)].argmax(axis=1) != OTHER_CLASS)
        return CellScores(
            probabilities=scipy.special.expit(self.settings.odds_scale * log_odds + self.settings.odds_shift),
            is_red=is_red,
            kept=is_red | (log_odds >= _WORTH_SHOWING),
            stages=[STAGES[each] for each in logits[:, len(CLASSES) :].argmax(axis=1)],
            embeddings=dict(zip(suspects.tolist(), judged["embedding"], strict=True)),
        )


def infection_logits(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """Give the log odds that each object is an infected cell, and neither a healthy one nor something else."""
    return logits[:, INFECTED_CLASS] - np.logaddexp(logits[:, HEALTHY_CLASS], logits[:, OTHER_CLASS])


def _normalised_crops(image: Image.Image, found: Detections) -> Pixels:
    """Cut all finds at one magnification, so that an enlarged cell looks enlarged."""
    factor = DIAMETER / float(np.median(found.diameters[found.class_id == RED_CELL]))
    size = round(image.width * factor), round(image.height * factor)
    view, found = np.asarray(image.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)), found.mapped(factor)
    return cut_crops(Stain.of(view, found[found.class_id == RED_CELL].circles).normalised(view), found.centres)
