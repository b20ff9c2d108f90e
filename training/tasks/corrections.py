"""Fine-tuning a model that refuses strangers, such as `malaria` on the cells that a lab has corrected."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from curvelens.training.smears.outsiders import drawn_outsider
from curvelens.training.tasks.classify import ClassifyTask

_OUTSIDERS = 0.2


class CorrectionTask(ClassifyTask):
    """Its odds must go on assuming that the classes are equally common, and it must go on refusing."""

    def batch(self, places: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        every = self.classes.train.labels
        chances = 1 / np.bincount(every)[every]
        images, labels = super().batch(rng.choice(len(every), len(places), p=chances / chances.sum()), rng)
        for place in np.flatnonzero(rng.random(len(places)) < _OUTSIDERS):
            images[place], labels[place] = drawn_outsider(images.shape[1], rng), self.net.labels
        return images, labels
