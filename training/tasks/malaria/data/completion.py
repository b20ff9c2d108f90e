"""Pseudo-labelling: a trained detector adds the cells that a lab left unmarked."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from curvelens.serving.inference.detections import Detections
from curvelens.serving.malaria.fields.heatmaps import RED_CELL
from curvelens.serving.malaria.fields.stain import DIAMETER
from curvelens.training.tasks.malaria.data.fields import Field
from curvelens.training.tasks.malaria.data.marks import HEALTHY, PARASITE, WHITE_CELL, Marks, label_finds

_FILLS_ITS_CELL = 0.65  # In diameters. A mark this wide is a better centre than the cell that was found beside it.


def completed(field: Field, found: Detections) -> Field:
    """Move marks on parasites to their cells, and mark unmarked finds: red cells, and objects that stand apart."""
    marks = field.marks
    spots, cells = marks[marks.are_spots], marks[~marks.are_spots]
    large = spots.circles[(spots.labels == PARASITE) & (spots.circles[:, 2] > _FILLS_ITS_CELL * DIAMETER)]
    red = found[found.class_id == RED_CELL].circles if not field.fully_marked else np.zeros((0, 3), np.float32)
    red = np.concatenate([red[_gap(red, np.concatenate([cells.circles, large])) > 0.55], large])
    red[:, 2] = red[:, 2].clip(0.8 * DIAMETER, 1.5 * DIAMETER)
    labels, missed = label_finds(red, spots)
    circles = np.concatenate([cells.circles, red, spots.circles[missed] * (1, 1, 0) + (0, 0, DIAMETER)])
    labels = np.concatenate([cells.labels, np.where(labels == "", field.unmarked, labels), spots.labels[missed]])
    if field.unmarked == HEALTHY:  # Or such an object may be a parasite that nobody marked.
        others, size = found[found.class_id != RED_CELL].circles, field.pixels.shape[1::-1]
        inside = np.minimum(others[:, :2], size - others[:, :2]).min(axis=1) > 0.6 * DIAMETER
        others = others[inside & (_gap(others, np.concatenate([circles, spots.circles])) > 0.85)]
        circles, labels = np.concatenate([circles, others]), np.append(labels, [WHITE_CELL] * len(others))
    labels = np.where(labels == PARASITE, "parasitized", labels)
    return replace(field, marks=Marks(circles.astype(np.float32), labels.astype(str)))


def _gap(circles: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Measure from each circle's centre to the nearest other one, in diameters."""
    return np.asarray(cdist(circles[:, :2], others[:, :2]).min(axis=1, initial=np.inf) / DIAMETER)
