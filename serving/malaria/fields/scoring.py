"""How likely each cell of a field is to be infected."""

import numpy as np
import scipy
from numpy.typing import NDArray
from PIL import Image

from curvelens.models.bundle.manifest import SmearSettings
from curvelens.models.bundle.runtime import Session
from curvelens.models.images.decode import Pixels
from curvelens.serving.inference.tasks import BATCH_SIZE
from curvelens.serving.malaria.dirt import dirtiness
from curvelens.serving.malaria.fields.heatmaps import CROP_RATIO

Scores = NDArray[np.float32]

_SUSPICIOUS = -1.0


def cut_cell(image: Image.Image, x: float, y: float, diameter: float, size: int) -> Image.Image:
    """The square around a cell that the model judges. What lies outside the photo is black."""
    side = max(1, round(CROP_RATIO * diameter))
    left, top = round(x - side / 2), round(y - side / 2)
    return image.crop((left, top, left + side, top + side)).resize((size, size), Image.Resampling.BILINEAR)


def score_cells(encoder: Session, crops: Pixels) -> tuple[Scores, Scores]:
    """Each cell's log odds of being infected, and its probability of being a red cell at all.

    One look clears most cells. The rest are seen three more ways, since a speck seldom passes for a parasite in all.
    """
    log_odds, familiarity = _look(encoder, crops)
    if (suspicious := log_odds >= _SUSPICIOUS).any():
        again = crops[suspicious]
        views = (again[:, ::-1, ::-1], again.swapaxes(1, 2), again.swapaxes(1, 2)[:, ::-1])
        log_odds[suspicious] = np.mean([log_odds[suspicious], *(_look(encoder, view)[0] for view in views)], axis=0)
    return log_odds, familiarity


def in_field(log_odds: Scores, settings: SmearSettings) -> Scores:
    """The probabilities of one field's cells, allowing for its dirt."""
    usual_odds = settings.odds_scale * log_odds + settings.odds_shift
    usual = scipy.special.expit(usual_odds)
    near_misses = int(np.sum((usual >= settings.near_miss_threshold) & (usual < settings.flag_threshold)))
    dirt = dirtiness(near_misses, len(usual) * settings.near_miss_rate)
    return np.asarray(scipy.special.expit(usual_odds - np.log(dirt)), np.float32)


def _look(encoder: Session, crops: Pixels) -> tuple[Scores, Scores]:
    starts = range(0, len(crops), BATCH_SIZE)
    outputs = [encoder.run(np.ascontiguousarray(crops[start : start + BATCH_SIZE])) for start in starts]
    infected, healthy = np.log(np.concatenate([output["probabilities"] for output in outputs]).clip(1e-12)).T
    return infected - healthy, np.concatenate([output["familiarity"] for output in outputs])
