"""Trains a person encoder by an identity loss (a kernel softmax) on each body part, and a triplet loss overall."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from curvelens.models.bundle.folder import Bundle
from curvelens.models.errors import DataError
from curvelens.models.losses.distributed import all_gather
from curvelens.models.losses.margins import margin_warmup
from curvelens.models.losses.triplet import triplet_loss
from curvelens.models.nets.person import PersonEncoder, Views, join_parts
from curvelens.training.data.cache import Cache
from curvelens.training.data.disk_array import DiskArray, Inputs
from curvelens.training.engine.device import in_float32
from curvelens.training.engine.predictions import Predictions, predict
from curvelens.training.engine.warm_start import check_restored, parent_weights
from curvelens.training.tasks.reid.augment import augment_person, through_other_cameras
from curvelens.training.tasks.reid.data import Crop, Identities, read_people
from curvelens.training.tasks.reid.ranking import Embedded, mean_average_precision, ranking_metrics
from curvelens.training.tasks.reid.settings import ReidRecipe
from curvelens.training.tasks.reid.splitting import audit_people, training_crops

_CROPS_FOR_A_CENTRE = 4  # A judgement: the centres only initialise the class weights.


class ReidTraining:
    """A person encoder's `Trainable`. With a frozen backbone, inputs are cached `views` and `model` is the rest."""

    def __init__(self, recipe: ReidRecipe, data: Path, cache: Cache, parent: Bundle | None = None) -> None:
        self.recipe, self._cache, self._frozen = recipe, cache, recipe.model.frozen
        self.audit, crops = audit_people(data, cache)
        train, val = training_crops(crops, recipe.data.val_share, recipe.data.split_seed(recipe.seed))
        self.train_paths, self.val_paths = ([crop.path for crop in part] for part in (train, val))
        _, labels, counts = np.unique(Identities.of(train).people, return_inverse=True, return_counts=True)
        self._crops_of = np.split(labels.argsort(kind="stable"), counts.cumsum()[:-1])
        # Square-root sampling: drawing people uniformly would overfit those who have few crops.
        self._probabilities = counts**0.5 / np.sum(counts**0.5)
        torch.manual_seed(recipe.seed)
        self.net = net = PersonEncoder(recipe.model, recipe.geometry, len(counts))
        if parent:
            parent_weights(parent).restore(net)
            check_restored(net, parent)
        above_backbone = nn.ModuleDict({"necks": net.necks, "space": net.space, "heads": net.heads})
        self.model = above_backbone if self._frozen else net
        self._inputs, self.val = self.read(train), Identities.of(val)
        self.epoch_size = len(self._inputs)
        self.val_pixels = cache.pixels(self.val_paths, recipe.model.input_size)[:]
        self.shifted_val_pixels = cache.memoise(
            ("shifted", *self.val_paths, recipe.model.input_size),
            lambda: through_other_cameras(self.val_pixels, self.val.cameras),
        )
        self._val_inputs: Sequence[Inputs] = (self.val_pixels, self.shifted_val_pixels)
        if self._frozen:
            plain = self.read(val)
            shifted = cache.memoise(plain.file, lambda: predict(net.backbone, net.views, self.shifted_val_pixels))
            self._val_inputs = (plain[:], shifted)
        if parent:
            self._imprint_class_weights()

    def read(self, crops: Sequence[Crop]) -> DiskArray:
        paths, model = [crop.path for crop in crops], self.recipe.model
        if not self._frozen:
            return self._cache.pixels(paths, model.input_size)
        return self._cache.features(paths, model.input_size, Views(self.net), model.model_dump_json())

    def batch(self, indices: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        """Sample P people with K crops each, so every crop has positives and negatives. `indices` sets the size."""
        count = min(max(2, len(indices) // self.recipe.loss.crops_per_person), len(self._crops_of))
        each = max(1 + bool(self.recipe.loss.triplet), len(indices) // count)
        people = rng.choice(len(self._crops_of), count, replace=False, p=self._probabilities)
        chosen = np.concatenate([np.resize(rng.permutation(self._crops_of[person]), each) for person in people])
        inputs = self._inputs[chosen]
        if not self._frozen:
            inputs = np.stack([augment_person(image, self.recipe.augment, rng) for image in inputs])
        return inputs, people.repeat(each)

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        (inputs, people), net, settings = batch, self.net, self.recipe.loss
        parts = net.parts(inputs[:, 0] if self._frozen else net.regions(inputs))
        with in_float32(inputs.device):
            kernel = net.space.kernel
            margin = settings.margin * margin_warmup(progress)
            logits = [head(kernel, kernel.points(net.compress_norms(parts[at]))) for at, head in enumerate(net.heads)]
            targets = people.repeat(len(parts))
            with_margin = torch.cat(logits) - margin * one_hot(targets, len(self._crops_of))
            softmax = cross_entropy(with_margin, targets, label_smoothing=settings.smoothing)
            if not settings.triplet:
                return softmax
            points = all_gather(kernel.points(net.compress_norms(join_parts(parts))))
            return softmax + settings.triplet * triplet_loss(kernel.logits(points, points), all_gather(people))

    def validate(self) -> dict[str, float]:
        """Return mAP on the plain crops and through simulated cameras, since users' cameras will differ."""
        kernel = self.net.space.fixed_kernel
        plain, shifted = (mean_average_precision(kernel, self.embedded(each, self.val)) for each in self._val_inputs)
        return {"mAP": plain, "mAP through other cameras": shifted, "score": (plain + shifted) / 2}

    def test(self, data: Path) -> dict[str, float]:
        """Score the query part against the gallery part, which only experiments ask for."""
        parts = self._cache.memoise(("crops", data), lambda: read_people(data).parts)
        if not {"query", "gallery"} <= parts.keys():
            raise DataError(f"{data} needs a query part and a gallery part.")

        def embedded(crops: list[Crop]) -> Embedded:
            rows = self.read(crops)
            return self.embedded(rows, Identities.of([crops[index] for index in rows.indices]))

        metrics = ranking_metrics(self.net.space.fixed_kernel, embedded(parts["query"]), embedded(parts["gallery"]))
        return {metric.name: metric.value for metric in metrics} | {"clipped": float(self.clipped().mean())}

    def held_out(self) -> Predictions:
        kernel = self.net.space.fixed_kernel
        points = kernel.points(self.outputs(self._val_inputs[0]))
        return Predictions.by_nearest(self.val.people.tolist(), self.val_paths, points, kernel)

    def clipped(self) -> NDArray[np.bool_]:
        return np.asarray(self.net.space.fixed_kernel.is_clipped(self.outputs(self._val_inputs[0])))

    def embedded(self, inputs: Inputs, identities: Identities) -> Embedded:
        kernel = self.net.space.fixed_kernel
        return Embedded(kernel.embed(kernel.points(self.outputs(inputs))), identities)

    def outputs(self, inputs: Inputs) -> NDArray[np.float32]:
        net = self.net
        net.whitening = net.whitening.to(net.space.log_xi.device)
        return predict(self.model, lambda each: net.outputs(each if self._frozen else net.views(each)), inputs)

    def _imprint_class_weights(self) -> None:
        """Start each class weight at its person's mean embedding. Random ones would disturb a trained encoder."""
        net, kernel = self.net.eval(), self.net.space.fixed_kernel

        def parts(inputs: Tensor) -> Tensor:
            return torch.cat(
                list(map(net.compress_norms, net.parts(inputs[:, 0] if self._frozen else net.regions(inputs)))), 1
            )

        self.model.to(self._cache.device)
        centres = [
            predict(self.model, parts, self._inputs[own[:_CROPS_FOR_A_CENTRE]]).mean(0) for own in self._crops_of
        ]
        by_part = torch.tensor(np.array(centres), device=self._cache.device).split(net.architecture.part_sizes, dim=1)
        for head, part in zip(net.heads, by_part, strict=True):
            head.get_parameter("weight").data = kernel.points(part).clone()
