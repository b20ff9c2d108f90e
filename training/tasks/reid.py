"""Re-identification: a kernel softmax over the training people for each body part, and a triplet loss on the whole."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot, softplus

from curvelens.models.bundle.folder import Bundle
from curvelens.models.nets.gathering import gathered
from curvelens.models.nets.person import PersonEncoder, Views, joined
from curvelens.training import machine
from curvelens.training.data.cache import Cache
from curvelens.training.data.rows import Inputs, Rows
from curvelens.training.inheritance import inherit_person
from curvelens.training.reid.cameras import augment_person, through_other_cameras
from curvelens.training.reid.people import Crop, Identities
from curvelens.training.reid.ranking import Embedded, mean_average_precision
from curvelens.training.reid.splitting import survey_people, training_crops
from curvelens.training.settings.reid import ReidRecipe
from curvelens.training.tasks.held_out import HeldOut
from curvelens.training.tasks.inference import answers

_MARGIN_WARMUP_SHARE = 0.3
_MASKED = -1e4
_CROPS_FOR_A_CENTRE = 4


class ReidTask:
    """With a frozen backbone, the inputs are its `views`, and `model` is only what lies above it."""

    def __init__(self, recipe: ReidRecipe, data: Path, cache: Cache, parent: Bundle | None = None) -> None:
        self.recipe, self._cache, self._frozen = recipe, cache, recipe.model.frozen
        self.found, crops = survey_people(data, cache)
        train, val = training_crops(crops, recipe.data.val_share, recipe.data.split_seed(recipe.seed))
        self.train_paths, self.val_paths = ([crop.path for crop in part] for part in (train, val))
        _, labels, counts = np.unique(Identities.of(train).people, return_inverse=True, return_counts=True)
        self._crops_of = np.split(labels.argsort(kind="stable"), counts.cumsum()[:-1])
        # Between drawing people evenly, which wears out the few crops of some, and drawing crops evenly.
        self._chances = counts**0.5 / np.sum(counts**0.5)
        torch.manual_seed(recipe.seed)
        self.net = net = PersonEncoder(recipe.model, recipe.geometry, len(counts))
        if parent:
            inherit_person(net, parent)
        self.model = (
            nn.ModuleDict({"necks": net.necks, "space": net.space, "heads": net.heads}) if self._frozen else net
        )
        self._inputs, self.val = self.read(train), Identities.of(val)
        self.val_pixels = cache.pixels(self.val_paths, recipe.model.input_size)[:]
        self.shifted_val_pixels = cache.remember(
            ("shifted", *self.val_paths, recipe.model.input_size),
            lambda: through_other_cameras(self.val_pixels, self.val.cameras),
        )
        self._val_inputs: Sequence[Inputs] = (self.val_pixels, self.shifted_val_pixels)
        if self._frozen:
            plain = self.read(val)
            shifted = cache.remember(plain.file, lambda: answers(net.backbone, net.views, self.shifted_val_pixels))
            self._val_inputs = (plain[:], shifted)
        if parent:
            self._start_heads_at_their_people()

    @property
    def epoch_size(self) -> int:
        return len(self._inputs)

    def read(self, crops: Sequence[Crop]) -> Rows:
        paths, model = [crop.path for crop in crops], self.recipe.model
        if not self._frozen:
            return self._cache.pixels(paths, model.input_size)
        return self._cache.features(paths, model.input_size, Views(self.net), model.model_dump_json())

    def batch(self, places: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        """A few crops each of several people, so that every crop has both kinds of partner."""
        count = min(max(2, len(places) // self.recipe.loss.crops_per_person), len(self._crops_of))
        each = max(1 + bool(self.recipe.loss.triplet), len(places) // count)
        people = rng.choice(len(self._crops_of), count, replace=False, p=self._chances)
        chosen = np.concatenate([np.resize(rng.permutation(self._crops_of[person]), each) for person in people])
        inputs = self._inputs[chosen]
        if not self._frozen:
            inputs = np.stack([augment_person(image, self.recipe.augment, rng) for image in inputs])
        return inputs, people.repeat(each)

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        (inputs, people), net, settings = batch, self.net, self.recipe.loss
        parts = net.parts(inputs[:, 0] if self._frozen else net.regions(inputs))
        with machine.in_float32(inputs.device):
            kernel = net.space.kernel
            margin = settings.margin * min(1.0, progress / _MARGIN_WARMUP_SHARE)
            logits = [head(kernel, kernel.points(net.evened(parts[at]))) for at, head in enumerate(net.heads)]
            targets = people.repeat(len(parts))
            held_back = torch.cat(logits) - margin * one_hot(targets, len(self._crops_of))
            softmax = cross_entropy(held_back, targets, label_smoothing=settings.smoothing)
            if not settings.triplet:
                return softmax
            points = gathered(kernel.points(net.evened(joined(parts))))
            return softmax + settings.triplet * _triplet(kernel.logits(points, points), gathered(people))

    def validate(self) -> dict[str, float]:
        """No user has the training cameras, so half of the score is earned through other ones."""
        kernel = self.net.space.fixed_kernel
        plain, shifted = (mean_average_precision(kernel, self.embedded(each, self.val)) for each in self._val_inputs)
        return {"mAP": plain, "mAP through other cameras": shifted, "score": (plain + shifted) / 2}

    def held_out(self) -> HeldOut:
        kernel = self.net.space.fixed_kernel
        points = kernel.points(self.outputs(self._val_inputs[0]))
        return HeldOut.by_nearest(self.val.people.tolist(), self.val_paths, points, kernel)

    def clipped(self) -> NDArray[np.bool_]:
        return np.asarray(self.net.space.fixed_kernel.is_clipped(self.outputs(self._val_inputs[0])))

    def embedded(self, inputs: Inputs, identities: Identities) -> Embedded:
        kernel = self.net.space.fixed_kernel
        return Embedded(kernel.embed(kernel.points(self.outputs(inputs))), identities)

    def outputs(self, inputs: Inputs) -> NDArray[np.float32]:
        self.net.whitening = self.net.whitening.to(self.net.space.log_xi.device)
        return answers(
            self.model, lambda each: self.net.outputs(each if self._frozen else self.net.views(each)), inputs
        )

    def _start_heads_at_their_people(self) -> None:
        """Random class weights would first undo what the encoder knows."""
        net, kernel = self.net.eval(), self.net.space.fixed_kernel

        def parts(inputs: Tensor) -> Tensor:
            return torch.cat(list(map(net.evened, net.parts(inputs[:, 0] if self._frozen else net.regions(inputs)))), 1)

        self.model.to(self._cache.device)
        centres = [
            answers(self.model, parts, self._inputs[own[:_CROPS_FOR_A_CENTRE]]).mean(0) for own in self._crops_of
        ]
        by_part = torch.tensor(np.array(centres), device=self._cache.device).split(net.architecture.part_sizes, dim=1)
        for head, part in zip(net.heads, by_part, strict=True):
            head.get_parameter("weight").data = kernel.points(part).clone()


def _triplet(logits: Tensor, people: Tensor) -> Tensor:
    """A soft form of "the farthest crop of the same person is nearer than the nearest of anyone else"."""
    same = people[:, None] == people
    farthest_own = (-logits).masked_fill(~same, _MASKED).logsumexp(dim=1)
    nearest_other = logits.masked_fill(same, _MASKED).logsumexp(dim=1)
    return softplus(farthest_own + nearest_other).mean()
