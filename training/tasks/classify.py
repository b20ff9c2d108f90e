"""Classification of whole images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from curvelens.models.images.decode import Pixels
from curvelens.models.nets.classifier import Classifier
from curvelens.training import machine
from curvelens.training.data.augment import augment
from curvelens.training.data.labelled import Classes
from curvelens.training.settings.classify import ClassifyRecipe

# A full margin from the start can lower the loss by collapsing every point, and never learn the classes.
_MARGIN_WARMUP_SHARE = 0.3
_BATCH = 128


class ClassifyTask:
    def __init__(self, recipe: ClassifyRecipe, classes: Classes, *, refuses: bool = False) -> None:
        self.recipe = recipe
        self.classes = classes
        self.model = Classifier(recipe.model, len(classes.names), refuses=refuses)

    @property
    def epoch_size(self) -> int:
        return len(self.classes.train)

    def batch(self, places: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        train = self.classes.train
        images = [augment(image, self.recipe.augment, rng) for image in train.pixels[places]]
        return np.stack(images), train.labels[places]

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        pixels, labels = batch
        return self.model.loss(pixels, labels, min(1.0, progress / _MARGIN_WARMUP_SHARE))

    def validate(self) -> dict[str, float]:
        val = self.classes.val
        accuracy = float(np.mean(self.logits(val.pixels).argmax(axis=1) == val.labels))
        return {"accuracy": accuracy, "score": accuracy}

    @torch.no_grad()
    def logits(self, pixels: Pixels) -> NDArray[np.float32]:
        device = self.model.temperature.device
        with machine.autocast(device):
            batches = (torch.tensor(pixels[start : start + _BATCH]) for start in range(0, len(pixels), _BATCH))
            return torch.cat([self.model.logits(batch.to(device)) for batch in batches]).cpu().numpy()
