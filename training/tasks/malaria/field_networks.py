"""The phases that train a field reader's networks, each of which builds on the one before."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import torch

from curvelens.models.nets.cell_scorer import scorer_backbone
from curvelens.serving.malaria.fields.stain import DIAMETER
from curvelens.training.engine.task import Phase
from curvelens.training.tasks.malaria.data.completion import completed
from curvelens.training.tasks.malaria.data.crops import CropSampler
from curvelens.training.tasks.malaria.data.fields import Field
from curvelens.training.tasks.malaria.data.marks import WHITE_CELL, Marks
from curvelens.training.tasks.malaria.data.sources import Sources
from curvelens.training.tasks.malaria.detector import DetectorTraining
from curvelens.training.tasks.malaria.scorer import MarkedCrops, ScorerTraining
from curvelens.training.tasks.malaria.settings import Scorer, SmearData

_RANDOM_PLACES = 2


class FieldNetworks:
    """A first detector marks the cells that labs left unmarked, and a second learns from those marks too.

    The classifier and the screen then learn from the marks that the second has completed.
    """

    def __init__(self, settings: SmearData, train: Sources, val: Sources, device: torch.device, seed: int) -> None:
        self._settings, self._train, self._val, self._device = settings, train, val, device
        torch.manual_seed(seed)
        self.marker = DetectorTraining(train, val, lambda: train.labs)
        self.detector = DetectorTraining(train, val, lambda: _completed(train.labs, self.marker))
        self._sampler, self.val_fields = cache(self._make_sampler), cache(self._complete_val_fields)
        self._val_crops = cache(lambda: MarkedCrops.of(self.val_fields()))
        self.classifier = self.scorer(settings.classifier)
        self.screen = self.scorer(settings.screen)

    @property
    def phases(self) -> list[Phase]:
        settings = self._settings
        brief = settings.finder.model_copy(update={"epochs": -(-settings.finder.epochs // 3)})
        phases = [
            Phase("marker", self.marker, brief),
            Phase("finder", self.detector, settings.finder),
            Phase("classifier", self.classifier, settings.classifier.schedule),
            Phase("screen", self.screen, settings.screen.schedule),
        ]
        # A later phase sees an earlier one's last weights, so those are the ones to keep.
        return [each._replace(schedule=each.schedule.model_copy(update={"keep": "last"})) for each in phases]

    def scorer(self, settings: Scorer) -> ScorerTraining:
        backbone = scorer_backbone(settings.backbone, settings.side, settings.depth, pretrained=settings.pretrained)
        return ScorerTraining(backbone, self._train.field_count, self._sampler, self._val_crops)

    def _make_sampler(self) -> CropSampler:
        rng = np.random.default_rng(0)
        no_cells = [_with_random_marks(each, rng) for each in (*self._train.not_blood, *self._train.thick_films)]
        return CropSampler(_completed(self._train.labs, self.detector), self._train.mosaics, no_cells, self._device)

    def _complete_val_fields(self) -> list[Field]:
        """Give the labs' validation fields or, if they have no parasite, the mosaics."""
        fields = [field for lab in _completed(self._val.labs, self.detector) for field in lab]
        return fields if any(each.marks.infected.any() for each in fields) else self._val.mosaics


def _with_random_marks(picture: Field, rng: np.random.Generator) -> Field:
    """Mark a few places in a picture that has no red cell, for the classifier's third class."""
    centres = rng.uniform(0.2, 0.8, (_RANDOM_PLACES, 2)) * picture.pixels.shape[1::-1]
    circles = np.column_stack([centres, np.full(_RANDOM_PLACES, DIAMETER)]).astype(np.float32)
    return replace(picture, marks=Marks(circles, np.full(len(circles), WHITE_CELL)))


def _completed(labs: Sequence[Sequence[Field]], detector: DetectorTraining) -> list[list[Field]]:
    return [[completed(field, detector.detect(field)) for field in lab] for lab in labs]
