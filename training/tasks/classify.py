"""Classification of whole images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor, nn

from curvelens.models.nets.classifier import Classifier
from curvelens.models.nets.discriminant import Discriminant
from curvelens.models.nets.learned_kernel import KernelClasses
from curvelens.training import machine
from curvelens.training.data.augment import augment
from curvelens.training.data.labelled import Classes
from curvelens.training.data.rows import Inputs
from curvelens.training.settings.classify import ClassifyRecipe
from curvelens.training.tasks.held_out import HeldOut
from curvelens.training.tasks.inference import answers

# A full margin from the start can lower the loss by collapsing every point, and never learn the classes.
_MARGIN_WARMUP_SHARE = 0.3
_MOST_FITTED = 10_000


class ClassifyTask:
    """With a frozen backbone, the inputs are its features, and `model` is only what lies above it."""

    def __init__(self, recipe: ClassifyRecipe, classes: Classes, net: Classifier) -> None:
        self.recipe, self.classes, self.net = recipe, classes, net
        self.model = nn.ModuleDict({"neck": net.neck, "head": net.head}) if recipe.model.frozen else net
        if isinstance(net.neck, Discriminant):
            self._fit_discriminant(net.neck)

    @property
    def epoch_size(self) -> int:
        return len(self.classes.train)

    def batch(self, places: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        inputs = self.classes.train.inputs[places]
        if not self.recipe.model.frozen:
            inputs = np.stack([augment(image, self.recipe.augment, rng) for image in inputs])
        return inputs, self.classes.train.labels[places]

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        inputs, labels = batch
        points = self._points(inputs)
        with machine.in_float32(inputs.device):
            return self.net.head.loss(points, labels, min(1.0, progress / _MARGIN_WARMUP_SHARE))

    def validate(self) -> dict[str, float]:
        val = self.classes.val
        accuracy = float(np.mean(self.logits(val.inputs).argmax(axis=1) == val.labels))
        return {"accuracy": accuracy, "score": accuracy}

    def _fit_discriminant(self, neck: Discriminant) -> None:
        """The head starts by reading each class's score."""
        train = self.classes.train
        some = np.sort(np.random.default_rng(0).permutation(len(train))[:_MOST_FITTED])
        neck.fit(torch.tensor(train.inputs[some]), torch.tensor(train.labels[some]))
        (weight,) = (each for each in self.net.head.parameters() if each.ndim == 2)
        weight.data.zero_()[:, neck.subject_size : neck.size] = torch.eye(self.net.labels)

    def held_out(self) -> HeldOut:
        val, head = self.classes.val, self.net.head
        probabilities = softmax(self.logits(val.inputs)[:, : self.net.labels] / self.net.temperature.item(), axis=1)
        points = answers(self.model, self._points, val.inputs)
        kernel = head.space.fixed_kernel if isinstance(head, KernelClasses) else None
        best = probabilities.argmax(axis=1), probabilities.max(axis=1)
        return HeldOut(self.classes.names, val.paths, points, val.labels, *best, kernel)

    def logits(self, inputs: Inputs) -> NDArray[np.float32]:
        return answers(self.model, self._logits, inputs)

    def vectors(self, inputs: Inputs) -> NDArray[np.float32]:
        return answers(self.model, self._vectors, inputs)

    def _logits(self, inputs: Tensor) -> Tensor:
        points = self._points(inputs)
        with machine.in_float32(inputs.device):
            logits: Tensor = self.net.head(points)
        return logits

    def _points(self, inputs: Tensor) -> Tensor:
        vectors = self._vectors(inputs)
        with machine.in_float32(inputs.device):
            return self.net.points(vectors)

    def _vectors(self, inputs: Tensor) -> Tensor:
        features = inputs if self.recipe.model.frozen else self.net.backbone(inputs)
        with machine.in_float32(inputs.device):
            return self.net.vectors(features)
