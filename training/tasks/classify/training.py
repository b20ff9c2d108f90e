"""Trains a classifier of whole images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor, nn

from curvelens.models.bundle.folder import Bundle
from curvelens.models.errors import DataError
from curvelens.models.losses.heads import Head
from curvelens.models.losses.learned_kernel import LearnedKernelHead
from curvelens.models.losses.margins import margin_warmup
from curvelens.models.nets.classifier import Classifier
from curvelens.models.nets.discriminant import Discriminant
from curvelens.training.data.augment import augment
from curvelens.training.data.cache import Cache
from curvelens.training.data.disk_array import Inputs
from curvelens.training.engine.device import in_float32
from curvelens.training.engine.predictions import Predictions, predict
from curvelens.training.engine.warm_start import check_restored, parent_weights
from curvelens.training.tasks.classify.data import LabelledData, LabelledImages, audit_classes, split
from curvelens.training.tasks.classify.settings import ClassifyRecipe

_MOST_FITTED = 10_000  # Bounds the memory that fitting a discriminant takes.


class ClassifierTraining:
    """A classifier's `Trainable`. With a frozen backbone, inputs are cached features and `model` is the rest."""

    def __init__(self, recipe: ClassifyRecipe, classes: LabelledData, net: Classifier) -> None:
        self.recipe, self.classes, self.net = recipe, classes, net
        self.model = nn.ModuleDict({"neck": net.neck, "head": net.head}) if recipe.model.frozen else net
        if isinstance(net.neck, Discriminant):
            self._fit_discriminant(net.neck)

    @property
    def epoch_size(self) -> int:
        return len(self.classes.train)

    def batch(self, indices: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        inputs = self.classes.train.inputs[indices]
        if not self.recipe.model.frozen:
            inputs = np.stack([augment(image, self.recipe.augment, rng) for image in inputs])
        return inputs, self.classes.train.labels[indices]

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        inputs, labels = batch
        points = self._points(inputs)
        with in_float32(inputs.device):
            return self.net.head.loss(points, labels, margin_warmup(progress))

    def validate(self) -> dict[str, float]:
        val = self.classes.val
        accuracy = float(np.mean(self.logits(val.inputs).argmax(axis=1) == val.labels))
        return {"accuracy": accuracy, "score": accuracy}

    def test(self, data: Path, cache: Cache) -> dict[str, float]:
        """Return metrics on the test part, which only experiments ask for."""
        if not (examples := split(self.recipe, audit_classes(self.recipe, data, cache)).get("test")):
            raise DataError(f"{data} has no test part.")
        if unknown := {example.label for example in examples} - set(self.classes.names):
            raise DataError(f"The class {min(unknown)} is in the test part but not in the training part.")
        paths = [example.path for example in examples]
        rows = cache.inputs(paths, self.net.backbone, frozen=self.recipe.model.frozen)
        test = LabelledImages.of(examples, self.classes.names, paths, rows)
        metrics = {"accuracy": float(np.mean(self.logits(test.inputs).argmax(axis=1) == test.labels))}
        if isinstance(head := self.net.head, LearnedKernelHead):
            metrics["clipped"] = float(head.space.fixed_kernel.is_clipped(self.vectors(self.classes.val.inputs)).mean())
        return metrics

    def _fit_discriminant(self, neck: Discriminant) -> None:
        """Fit the discriminant, and initialise the head to pass each class's score through."""
        train = self.classes.train
        sample = np.sort(np.random.default_rng(0).permutation(len(train))[:_MOST_FITTED])
        neck.fit(torch.tensor(train.inputs[sample]), torch.tensor(train.labels[sample]))
        (weight,) = (each for each in self.net.head.parameters() if each.ndim == 2)
        weight.data.zero_()[:, neck.subject_size : neck.size] = torch.eye(self.net.labels)

    def held_out(self) -> Predictions:
        val, head = self.classes.val, self.net.head
        probabilities = softmax(self.logits(val.inputs)[:, : self.net.labels] / self.net.temperature.item(), axis=1)
        points = predict(self.model, self._points, val.inputs)
        kernel = head.space.fixed_kernel if isinstance(head, LearnedKernelHead) else None
        best = probabilities.argmax(axis=1), probabilities.max(axis=1)
        return Predictions(self.classes.names, val.paths, points, val.labels, *best, kernel)

    def logits(self, inputs: Inputs) -> NDArray[np.float32]:
        return predict(self.model, self._logits, inputs)

    def vectors(self, inputs: Inputs) -> NDArray[np.float32]:
        return predict(self.model, self._vectors, inputs)

    def _logits(self, inputs: Tensor) -> Tensor:
        points = self._points(inputs)
        with in_float32(inputs.device):
            logits: Tensor = self.net.head(points)
        return logits

    def _points(self, inputs: Tensor) -> Tensor:
        vectors = self._vectors(inputs)
        with in_float32(inputs.device):
            return self.net.points(vectors)

    def _vectors(self, inputs: Tensor) -> Tensor:
        features = inputs if self.recipe.model.frozen else self.net.backbone(inputs)
        with in_float32(inputs.device):
            return self.net.vectors(features)


def warm_start_classifier(net: Classifier, parent: Bundle, *, with_head: bool) -> None:
    stored = parent_weights(parent)
    stored.restore(net if with_head else nn.ModuleDict({"backbone": net.backbone, "neck": net.neck}))
    if with_head and isinstance(net.head, Head) and (weight := stored.class_weights(net.head.weight.shape)) is not None:
        net.head.weight.data = weight
    check_restored(net, parent)
