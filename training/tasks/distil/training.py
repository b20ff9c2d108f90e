"""Knowledge distillation: a student learns a classifier's probabilities, or an encoder's embeddings."""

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
from curvelens.training.data.disk_array import DiskArray, stride
from curvelens.training.engine.device import in_float32
from curvelens.training.engine.predictions import Predictions, predict
from curvelens.training.tasks.classify.data import LabelledData, LabelledImages
from curvelens.training.tasks.classify.settings import ClassifyRecipe
from curvelens.training.tasks.classify.training import ClassifierTraining

_LEAST_PROBABILITY = 1e-30  # Keeps the logarithm finite.
_MOST_AVERAGED = 2000


def teacher_outputs(teacher: Model, pool: Sequence[Path], cache: Cache) -> DiskArray:
    """Return the teacher's log-probabilities for each unaugmented image, or its points if it has no labels."""

    def run_teacher(pixels: Pixels) -> NDArray[np.float32]:
        outputs = teacher.encoder.session.run(pixels)
        if teacher.manifest.labels:
            return np.asarray(np.log(outputs["probabilities"].clip(_LEAST_PROBABILITY)))
        return teacher.kernel.restore(outputs["embedding"])

    return cache.derived("teaching", pool, teacher.manifest.input_size, run_teacher, teacher.bundle.hash)


def relabel(labels: Sequence[str], classes: LabelledData, targets: DiskArray) -> LabelledData:
    """Map the data's labels to the teacher's. An image with any other label gets the teacher's prediction."""
    index_of = {label.casefold(): index for index, label in enumerate(labels)}
    known = np.array([index_of.get(name.casefold(), -1) for name in classes.names])

    def relabelled(images: LabelledImages) -> LabelledImages:
        own = known[images.labels]
        return replace(images, labels=np.where(own < 0, _targets_of(images, targets)[:].argmax(axis=1), own))

    return LabelledData(tuple(labels), relabelled(classes.train), relabelled(classes.val))


def _targets_of(images: LabelledImages, targets: DiskArray) -> DiskArray:
    """Select the teacher's outputs for these images. Both were read from one pool, so they share indices."""
    return replace(targets, indices=images.inputs.indices)


class LabelDistillation(ClassifierTraining):
    def __init__(self, recipe: ClassifyRecipe, classes: LabelledData, net: Classifier, targets: DiskArray) -> None:
        super().__init__(recipe, classes, net)
        self._targets = _targets_of(classes.train, targets)

    def batch(self, indices: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        return *super().batch(indices, rng), self._targets[indices]

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        (inputs, labels, targets), teacher = batch, self.recipe.teacher
        logits = self._logits(inputs)
        with in_float32(inputs.device):
            soft = distillation_loss(logits, targets, teacher.temperature)
            return teacher.weight * soft + (1 - teacher.weight) * cross_entropy(logits, labels)


class EmbeddingDistillation:
    """Regresses the student's points on the teacher's by squared error, so that both can use one kernel."""

    def __init__(self, recipe: ClassifyRecipe, classes: LabelledData, teacher: Model, targets: DiskArray) -> None:
        self.recipe, self.classes, self.teacher = recipe, classes, teacher
        self.epoch_size = len(classes.train)
        self._train_targets, self.val_targets = _targets_of(classes.train, targets), _targets_of(classes.val, targets)
        sample = self._train_targets[stride(len(self._train_targets), _MOST_AVERAGED)]
        extractor = Extractor(recipe.model)
        self._variance = float(sample.var(axis=0).sum()) or 1.0
        head = nn.Sequential(nn.BatchNorm1d(extractor.size), last := nn.Linear(extractor.size, sample.shape[1]))
        nn.init.zeros_(last.weight)
        last.bias.data = torch.tensor(sample.mean(axis=0))
        # With the "exp" entry, the net's outputs are the tangent vectors themselves, and are never clipped.
        geometry = Geometry(kernel=teacher.manifest.kernel, curvature=teacher.kernel.curvature, entry="exp")
        self.model = FewShotEncoder(extractor, head, geometry)

    def batch(self, indices: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        images = [augment(image, self.recipe.augment, rng) for image in self.classes.train.inputs[indices]]
        return np.stack(images), self._train_targets[indices]

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        pixels, targets = batch
        return (self._points(pixels) - targets).square().sum(dim=1).mean() / self._variance

    def validate(self) -> dict[str, float]:
        explained = 1 - float(np.square(self.val_points() - self.val_targets[:]).sum(axis=1).mean()) / self._variance
        return {"share of the teacher's variance": explained, "score": explained}

    def val_points(self) -> NDArray[np.float32]:
        return predict(self.model, self._points, self.classes.val.inputs)

    def held_out(self) -> Predictions:
        val = self.classes.val
        labels = [self.classes.names[label] for label in val.labels]
        return Predictions.by_nearest(labels, val.paths, self.val_points(), self.teacher.kernel)

    def _points(self, pixels: Tensor) -> Tensor:
        return self.model.points(self.model.backbone(pixels))
