"""Training the two networks that score a field's cells: the screen, and the classifier."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from curvelens.models.images.decode import Pixels
from curvelens.models.nets.cell_scorer import CellScorer
from curvelens.serving.malaria.fields.cascade import CLASSES, INFECTED_CLASS, STAGES, infection_logits
from curvelens.serving.malaria.fields.stain import CROP_SIDE, Stain, cut_crops
from curvelens.training.engine.device import autocast, in_float32
from curvelens.training.tasks.malaria.data.crops import Crops, CropSampler
from curvelens.training.tasks.malaria.data.fields import Field
from curvelens.training.tasks.malaria.data.marks import HEALTHY

_CROPS_PER_FIELD = 32
_SMOOTHING = 0.01  # A few cells that are marked healthy hold a parasite.
_STAGE_WEIGHT = 0.3
_HARDNESS_SLOTS = 2**19  # Fixed, because a checkpoint is read before the cells are counted.


class MarkedCrops(NamedTuple):
    pixels: Pixels
    labels: NDArray[np.str_]
    infected: NDArray[np.bool_]

    @classmethod
    def of(cls, fields: Sequence[Field]) -> MarkedCrops:
        """Cut the healthy and the infected cells as serving does."""
        crops = []
        for field in fields:
            marks = field.marks
            if (sure := marks.infected | (marks.labels == HEALTHY)).any():
                pixels = Stain.of(field.pixels, marks.circles[marks.red]).normalised(field.pixels)
                crops.append((cut_crops(pixels, marks.circles[sure, :2]), marks.labels[sure], marks.infected[sure]))
        return cls(*map(np.concatenate, zip(*crops, strict=True)))


class _Miner(CellScorer):
    """A scorer that remembers, in its checkpoint, how hard it last found each training cell."""

    hardness: Tensor

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__(backbone, CROP_SIDE, len(CLASSES), len(STAGES))
        self.register_buffer("hardness", torch.full((_HARDNESS_SLOTS + 1,), -1.0))


class ScorerTraining:
    """Learns from the labels, with online hard-negative mining.

    `sampler` and `val` are called when first needed, since they rest on the detector of an earlier phase.
    """

    def __init__(
        self,
        backbone: nn.Module,
        fields: int,
        sampler: Callable[[], CropSampler],
        val: Callable[[], MarkedCrops],
    ) -> None:
        self.model, self.epoch_size = _Miner(backbone), _CROPS_PER_FIELD * fields
        self.val, self._sampler = val, sampler

    def batch(self, indices: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        """Crops are cut on the device, from torch's generator, which the loop seeds for each step."""
        return [indices]

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        with in_float32(batch[0].device), torch.no_grad():
            known = self.model.hardness[self._slots]
            crops = self._sampler().sample(len(batch[0]), torch.where(known < 0, self._first_hardness, known))
        logits, _ = self.model(crops.pixels)
        classes, stages = logits.split([len(CLASSES), len(STAGES)], dim=1)
        slots = torch.where(crops.cells < 0, _HARDNESS_SLOTS, crops.cells % _HARDNESS_SLOTS)
        self.model.hardness[slots] = classes.detach().softmax(dim=1)[:, INFECTED_CLASS]
        return cross_entropy(classes, crops.classes, label_smoothing=_SMOOTHING) + _stage_loss(stages, crops)

    def validate(self) -> dict[str, float]:
        val = self.val()
        precision = average_precision_score(val.infected, infection_logits(self.logits(val.pixels)))
        return {"average precision": precision, "score": precision}

    @torch.no_grad()
    def logits(self, crops: Pixels) -> NDArray[np.float32]:
        device = self.model.hardness.device
        with autocast(device):
            batches = [self.model(each.to(device))[0].cpu() for each in torch.from_numpy(crops).split(512)]
        return torch.cat(batches).numpy()

    @cached_property
    def _first_hardness(self) -> Tensor:
        return self._sampler().first_hardness()

    @cached_property
    def _slots(self) -> Tensor:
        return torch.arange(len(self._sampler()), device=self.model.hardness.device) % _HARDNESS_SLOTS


def _stage_loss(logits: Tensor, crops: Crops) -> Tensor:
    """Partial-label cross-entropy: minus the log of the probability of all the stages that a cell may be."""
    infected = crops.stages.any(dim=1)
    possible = logits.log_softmax(dim=1).masked_fill(~crops.stages & infected[:, None], -1e4).logsumexp(dim=1)
    return -_STAGE_WEIGHT * (possible * infected).sum() / infected.sum().clamp(min=1)
