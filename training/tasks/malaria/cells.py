"""The cell model of a smear bundle: cut-out cells, cells in their fields, and what is no cell at all."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from curvelens.models.images.decode import Pixels
from curvelens.models.nets.classifier import Classifier
from curvelens.training.tasks.classify.data import LabelledData
from curvelens.training.tasks.classify.settings import ClassifyRecipe
from curvelens.training.tasks.classify.training import ClassifierTraining
from curvelens.training.tasks.malaria.data.cell_sampler import CellSampler, cells_of
from curvelens.training.tasks.malaria.data.cutouts import OTHER, PARASITIZED, UNINFECTED
from curvelens.training.tasks.malaria.data.marks import HEALTHY, INFECTED
from curvelens.training.tasks.malaria.data.sources import Sources

_SAMPLES_PER_CUTOUT = 4


class CellTraining(ClassifierTraining):
    def __init__(
        self, recipe: ClassifyRecipe, classes: LabelledData, net: Classifier, train: Sources, val: Sources
    ) -> None:
        super().__init__(recipe, classes, net)
        self._train, self._val = train, val
        self._size = recipe.model.input_size[0]

    @property
    def epoch_size(self) -> int:
        return _SAMPLES_PER_CUTOUT * len(self.classes.train)

    @cached_property
    def sampler(self) -> CellSampler:
        return CellSampler(self._train, self._size, self.recipe.augment)

    @cached_property
    def field_cells(self) -> tuple[Pixels, NDArray[np.bool_]]:
        """The labs' validation cells as serving cuts them, and which are infected."""
        fields = [field for lab in self._val.labs for field in lab]
        if not cells_of(fields, *INFECTED):  # A threshold needs both kinds.
            fields += self._val.mosaics
        infected, healthy = cells_of(fields, *INFECTED), cells_of(fields, HEALTHY)
        crops = np.stack([cell.crop(self._size) for cell in infected + healthy])
        return crops, np.arange(len(crops)) < len(infected)

    @cached_property
    def outsiders(self) -> Pixels:
        sampler, rng = CellSampler(self._val, self._size, self.recipe.augment), np.random.default_rng(0)
        return np.stack([sampler.not_one_cell(rng) for _ in range(len(self.classes.val) // 2)])

    def batch(self, indices: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        images, labels = zip(*(self.sampler.sample(rng) for _ in indices), strict=True)
        return np.stack(images), np.array(labels)

    def validate(self) -> dict[str, float]:
        crops, infected = self.field_cells
        logits = self.logits(crops)
        figures = {
            "accuracy": super().validate()["accuracy"],
            "field precision": _average_precision(logits[:, PARASITIZED] - logits[:, UNINFECTED], infected),
            "field cells kept": float(np.mean(logits.argmax(axis=1) != OTHER)),
            "outsiders refused": float(np.mean(self.logits(self.outsiders).argmax(axis=1) == OTHER)),
        }
        # Field precision rests on a few dozen infected cells, and would otherwise choose the epoch by chance.
        return {**figures, "score": float(np.average(list(figures.values()), weights=(1, 0.2, 1, 0.5)))}


def _average_precision(scores: NDArray[np.float32], positive: NDArray[np.bool_]) -> float:
    ranks = np.flatnonzero(positive[np.argsort(-scores)]) + 1
    return float(np.mean(np.arange(1, len(ranks) + 1) / ranks)) if len(ranks) else 0.0
