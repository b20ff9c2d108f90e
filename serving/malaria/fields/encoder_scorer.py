"""Scoring a field's cells with a single-cell encoder, as bundles of formats 1 and 2 do."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray
from PIL import Image

from curvelens.models.bundle.manifest import SmearSettings
from curvelens.models.bundle.runtime import Session
from curvelens.models.images.decode import Pixels
from curvelens.serving.inference.detections import Detections
from curvelens.serving.malaria.dirt import dirtiness
from curvelens.serving.malaria.fields.close_ups import cut_cells
from curvelens.serving.malaria.fields.scores import CellScores, run_in_batches

_SUSPICIOUS = -1.0


@dataclass(frozen=True)
class EncoderScorer:
    encoder: Session
    settings: SmearSettings
    side: int
    least_familiarity: float

    def score(self, image: Image.Image, found: Detections) -> CellScores:
        """One view clears most cells. The rest are seen three more ways, since a speck seldom passes in all."""
        crops = cut_cells(image, found.circles, self.side)
        log_odds, familiarity = self._run(crops)
        if (suspicious := log_odds >= _SUSPICIOUS).any():
            again = crops[suspicious]
            views = (again[:, ::-1, ::-1], again.swapaxes(1, 2), again.swapaxes(1, 2)[:, ::-1])
            log_odds[suspicious] = np.mean([log_odds[suspicious], *(self._run(view)[0] for view in views)], axis=0)
        is_red, probabilities = familiarity >= self.least_familiarity, np.zeros_like(log_odds)
        probabilities[is_red] = in_field(log_odds[is_red], self.settings)
        return CellScores(probabilities, is_red, is_red, [None] * len(found), {})

    def _run(self, crops: Pixels) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        outputs = run_in_batches(self.encoder, crops)
        infected, healthy = np.log(outputs["probabilities"].clip(1e-12)).T
        return infected - healthy, outputs["familiarity"]


def in_field(log_odds: NDArray[np.float32], settings: SmearSettings) -> NDArray[np.float32]:
    """Calibrate the log odds of one field's cells into probabilities, allowing for the field's dirt."""
    usual_odds = settings.odds_scale * log_odds + settings.odds_shift
    usual = scipy.special.expit(usual_odds)
    near_misses = int(np.sum((usual >= settings.near_miss_threshold) & (usual < settings.flag_threshold)))
    dirt = dirtiness(near_misses, len(usual) * (settings.near_miss_rate or 1))
    return np.asarray(scipy.special.expit(usual_odds - np.log(dirt)), np.float32)
