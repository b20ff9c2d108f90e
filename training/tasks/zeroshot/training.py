"""Trains a network that maps each class's attributes to a prototype among frozen image features."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from curvelens.models.errors import DataError
from curvelens.models.geometry.arrays import unit
from curvelens.models.geometry.kernels import Kernel
from curvelens.models.losses.learned_kernel import LearnedKernel
from curvelens.models.nets.attributes import AttributeNet
from curvelens.models.nets.extractor import Extractor
from curvelens.models.nets.few_shot import FrozenHead
from curvelens.serving.galleries.classes.estimators import Examples, Points, Prototypes
from curvelens.training.data.cache import Cache
from curvelens.training.engine.device import in_float32
from curvelens.training.engine.predictions import Predictions
from curvelens.training.tasks.zeroshot.data import ZeroShotSet, read_zero_shot
from curvelens.training.tasks.zeroshot.evaluation import balancing_bias
from curvelens.training.tasks.zeroshot.settings import ZeroShotRecipe

_SHOTS = 3  # Images per class when fitting the photo bias. A judgement.


@dataclass(frozen=True)
class TrainingFeatures:
    """The frozen features of the training part, before they enter the ball. Test images are never read."""

    source: ZeroShotSet
    extractor: Extractor | None
    head: FrozenHead | None
    outputs: NDArray[np.float32]
    classes: NDArray[np.int64]
    paths: Sequence[Path] = ()

    @classmethod
    def read(cls, recipe: ZeroShotRecipe, data: Path, cache: Cache) -> TrainingFeatures:
        source = read_zero_shot(data, recipe.data.splits and data / recipe.data.splits)
        if source.seen.sum() < 4:
            raise DataError(f"{data} needs four seen classes, to train on some and calibrate on the others.")
        members = (np.flatnonzero((source.classes == each) & ~source.in_test) for each in np.flatnonzero(source.seen))
        used = np.concatenate([indices[: recipe.data.per_class] for indices in members])
        if not source.has_images:
            return cls(source, None, None, unit(source.samples[used]), source.classes[used])
        rows = cache.inputs(source.samples[used].tolist(), extractor := cache.frozen(recipe.model), frozen=True)
        features, used = torch.tensor(rows[:]), used[rows.indices]
        head = FrozenHead(extractor.size, extractor.subject_size, recipe.model.detail_size)
        head.fit(features, torch.tensor(source.classes[used]))
        outputs = head(features).numpy(force=True)
        return cls(source, extractor, head, outputs, source.classes[used], source.samples[used].tolist())


class AttributeTraining:
    """An attribute network's `Trainable`. A `trial` holds out some classes and images, to fit the biases on."""

    def __init__(self, recipe: ZeroShotRecipe, features: TrainingFeatures, *, trial: bool) -> None:
        self.recipe, self.features, self._trial = recipe, features, trial
        rng, seen = np.random.default_rng(recipe.data.split_seed(recipe.seed)), np.unique(features.classes)
        held = rng.permutation(seen)[: max(2, round(recipe.data.val_share * len(seen))) if trial else 0]
        every_fifth = np.arange(len(features.classes)) % 5 == 0
        self._in_val = np.isin(features.classes, held) | (every_fifth & trial)
        self._train = np.flatnonzero(~self._in_val)
        self.epoch_size = len(self._train)
        self._train_classes, self._targets = np.unique(features.classes[self._train], return_inverse=True)
        torch.manual_seed(recipe.seed)
        sizes = features.source.attributes.shape[1], recipe.network.hidden_size, features.outputs.shape[1]
        self.model = AttributeNet(*sizes, recipe.network.dropout, LearnedKernel(recipe.geometry))

    def batch(self, indices: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        attributes = self.features.source.attributes[self._train_classes]
        return self.features.outputs[self._train[indices]], self._targets[indices], attributes

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        outputs, targets, attributes = batch
        with in_float32(outputs.device):
            kernel, prototypes = self.model.space.kernel, self.model.points(attributes)
            points = kernel.points(outputs)
            # A cosine loss pulls each prototype in among its images, so that it can compete with few-shot prototypes.
            alignment = 1 - (unit(points) * unit(prototypes)[targets]).sum(dim=1).mean()
            return cross_entropy(kernel.logits(points, prototypes), targets) + self.recipe.network.pull * alignment

    def validate(self) -> dict[str, float]:
        mean = self.seen_bias(self.model.space.fixed_kernel)[1] if self._trial else 0.0
        return {"harmonic mean": mean, "score": mean}

    def held_out(self) -> Predictions:
        kernel, features = self.model.space.fixed_kernel, self.features
        logits, truth, classes = self._validation_logits(kernel)
        logits += self.seen_bias(kernel)[0] * np.isin(classes, self._train_classes)
        names = [features.source.class_names[each] for each in classes]
        paths = [path for path, held in zip(features.paths, self._in_val, strict=False) if held]
        points, method = kernel.points(features.outputs[self._in_val]), "Classes compete by their attributes alone."
        return Predictions(names, paths, points, truth, logits.argmax(axis=1), logits.max(axis=1), kernel, method)

    def seen_bias(self, kernel: Kernel) -> tuple[float, float]:
        logits, truth, classes = self._validation_logits(kernel)
        return balancing_bias(logits, truth, np.isin(classes, self._train_classes))

    def photo_bias(self, kernel: Kernel) -> float:
        """Return the bias that balances few-shot against zero-shot classes, using half of the held-out for each."""
        logits, truth, classes = self._validation_logits(kernel)
        held = np.flatnonzero(~np.isin(classes, self._train_classes))
        points = kernel.points(self.features.outputs[self._in_val])
        shots = [np.flatnonzero(truth == each)[: min(_SHOTS, np.sum(truth == each) // 2 or 1)] for each in held[::2]]
        examples = Examples(kernel, points[np.concatenate(shots)], np.arange(len(shots)).repeat(list(map(len, shots))))
        logits[:, held[::2]] = Prototypes(examples).logits(points)
        asked = np.setdiff1d(np.flatnonzero(np.isin(truth, held)), np.concatenate(shots))
        return balancing_bias(logits[asked][:, held], np.searchsorted(held, truth[asked]), np.isin(held, held[::2]))[0]

    @torch.no_grad()
    def prototypes(self, classes: NDArray[np.int64]) -> Points:
        attributes = torch.tensor(self.features.source.attributes[classes], device=self.model.space.log_xi.device)
        return np.asarray(self.model.points(attributes).numpy(force=True))

    def _validation_logits(self, kernel: Kernel) -> tuple[NDArray[np.float32], NDArray[np.int64], NDArray[np.int64]]:
        classes = np.unique(self.features.classes)
        logits = kernel.logits(kernel.points(self.features.outputs[self._in_val]), self.prototypes(classes))
        return logits, np.searchsorted(classes, self.features.classes[self._in_val]), classes
