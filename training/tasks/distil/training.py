"""Distillation: a small net learns what a bundle answers, be that probabilities or an embedding."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from curvelens.models.images.decode import Pixels
from curvelens.models.losses.distillation import distillation_loss
from curvelens.models.losses.learned_kernel import Geometry
from curvelens.models.nets.classifier import Classifier
from curvelens.models.nets.extractor import Extractor
from curvelens.models.nets.few_shot import FewShotEncoder
from curvelens.serving.inference.model import Model
from curvelens.training.data.augment import augment
from curvelens.training.data.cache import Cache
from curvelens.training.data.disk_array import DiskArray, evenly
from curvelens.training.engine.device import in_float32
from curvelens.training.engine.predictions import Predictions, predict
from curvelens.training.tasks.classify.data import LabelledData, LabelledImages
from curvelens.training.tasks.classify.settings import ClassifyRecipe
from curvelens.training.tasks.classify.training import ClassifierTraining

_LEAST_PROBABILITY = 1e-30
_MOST_AVERAGED = 2000


def teacher_outputs(teacher: Model, pool: Sequence[Path], cache: Cache) -> DiskArray:
    """The teacher's log-probabilities for each image as it is, or else its points."""

    def ask(pixels: Pixels) -> NDArray[np.float32]:
        outputs = teacher.encoder.session.run(pixels)
        if teacher.manifest.labels:
            return np.asarray(np.log(outputs["probabilities"].clip(_LEAST_PROBABILITY)))
        return teacher.kernel.restore(outputs["embedding"])

    return cache.derived("teaching", pool, teacher.manifest.input_size, ask, teacher.bundle.hash)


def relabel(labels: Sequence[str], classes: LabelledData, taught: DiskArray) -> LabelledData:
    """Under the teacher's labels. Images that have none of them get the teacher's own answer."""
    place_of = {label.casefold(): place for place, label in enumerate(labels)}
    known = np.array([place_of.get(name.casefold(), -1) for name in classes.names])

    def relabelled(images: LabelledImages) -> LabelledImages:
        own = known[images.labels]
        return replace(images, labels=np.where(own < 0, about(images, taught)[:].argmax(axis=1), own))

    return LabelledData(tuple(labels), relabelled(classes.train), relabelled(classes.val))


def about(images: LabelledImages, taught: DiskArray) -> DiskArray:
    """Both were made from one pool, and so have their indices in common."""
    return replace(taught, indices=images.inputs.indices)


class LabelDistillation(ClassifierTraining):
    def __init__(self, recipe: ClassifyRecipe, classes: LabelledData, net: Classifier, taught: DiskArray) -> None:
        super().__init__(recipe, classes, net)
        self._taught = about(classes.train, taught)

    def batch(self, indices: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        return *super().batch(indices, rng), self._taught[indices]

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        (inputs, labels, taught), teacher = batch, self.recipe.teacher
        logits = self._logits(inputs)
        with in_float32(inputs.device):
            soft = distillation_loss(logits, taught, teacher.temperature)
            return teacher.weight * soft + (1 - teacher.weight) * cross_entropy(logits, labels)


class EmbeddingDistillation:
    """The student's points go where the teacher's lie, so that the teacher's kernel serves for both."""

    def __init__(self, recipe: ClassifyRecipe, classes: LabelledData, teacher: Model, taught: DiskArray) -> None:
        self.recipe, self.classes, self.teacher = recipe, classes, teacher
        self._train, self.wanted = about(classes.train, taught), about(classes.val, taught)
        some, extractor = evenly(self._train, _MOST_AVERAGED), Extractor(recipe.model)
        self._variance = float(some.var(axis=0).sum()) or 1.0
        head = nn.Sequential(nn.BatchNorm1d(extractor.size), last := nn.Linear(extractor.size, some.shape[1]))
        nn.init.zeros_(last.weight)
        last.bias.data = torch.tensor(some.mean(axis=0))
        # Its outputs are the points themselves, with no clip to undo.
        geometry = Geometry(kernel=teacher.manifest.kernel, curvature=teacher.kernel.curvature, entry="exp")
        self.model = FewShotEncoder(extractor, head, geometry)

    @property
    def epoch_size(self) -> int:
        return len(self.classes.train)

    def batch(self, indices: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        images = [augment(image, self.recipe.augment, rng) for image in self.classes.train.inputs[indices]]
        return np.stack(images), self._train[indices]

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        pixels, wanted = batch
        return (self._points(pixels) - wanted).square().sum(dim=1).mean() / self._variance

    def validate(self) -> dict[str, float]:
        explained = 1 - float(np.square(self.val_points() - self.wanted[:]).sum(axis=1).mean()) / self._variance
        return {"share of the teacher's variance": explained, "score": explained}

    def val_points(self) -> NDArray[np.float32]:
        return predict(self.model, self._points, self.classes.val.inputs)

    def held_out(self) -> Predictions:
        val = self.classes.val
        labels = [self.classes.names[label] for label in val.labels]
        return Predictions.by_nearest(labels, val.paths, self.val_points(), self.teacher.kernel)

    def _points(self, pixels: Tensor) -> Tensor:
        return self.model.points(self.model.backbone(pixels))
