"""Re-identification: a kernel softmax over the training people for each body part, and a triplet loss on the whole."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot, softplus

from curvelens.models.images.decode import Pixels
from curvelens.models.nets.person import PersonEncoder, joined
from curvelens.training import machine
from curvelens.training.reid.cameras import augment_person, through_other_cameras
from curvelens.training.reid.people import load_crops, training_crops
from curvelens.training.reid.ranking import Embedded, mean_average_precision
from curvelens.training.settings.reid import ReidRecipe

_MARGIN_WARMUP_SHARE = 0.3
_MASKED = -1e4
_BATCH = 64

logger = logging.getLogger(__name__)


class ReidTask:
    def __init__(self, recipe: ReidRecipe, data: Path, cache: Path) -> None:
        self.recipe = recipe
        train, val = training_crops(data, recipe.data.val_share, recipe.seed)
        self._pixels, identities = load_crops(train, recipe.model.input_size, cache)
        self.val_pixels, self.val = load_crops(val, recipe.model.input_size, cache)
        self.shifted_val_pixels = through_other_cameras(self.val_pixels, self.val.cameras)
        _, labels, counts = np.unique(identities.people, return_inverse=True, return_counts=True)
        self._crops_of = np.split(labels.argsort(kind="stable"), counts.cumsum()[:-1])
        # Between drawing people evenly, which wears out the few crops of some, and drawing crops evenly.
        self._chances = counts**0.5 / np.sum(counts**0.5)
        logger.info("%d crops of %d people, and %d crops of others to validate on", len(labels), len(counts), len(val))
        torch.manual_seed(recipe.seed)
        self.model = PersonEncoder(recipe.model, recipe.geometry, len(counts))

    @property
    def epoch_size(self) -> int:
        return len(self._pixels)

    def batch(self, places: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        """A few crops each of several people, so that every crop has both kinds of partner."""
        count = min(max(2, len(places) // self.recipe.loss.crops_per_person), len(self._crops_of))
        each = max(2, len(places) // count)
        people = rng.choice(len(self._crops_of), count, replace=False, p=self._chances)
        chosen = np.concatenate([np.resize(rng.permutation(self._crops_of[person]), each) for person in people])
        images = [augment_person(image, self.recipe.augment, rng) for image in self._pixels[chosen]]
        return np.stack(images), people.repeat(each)

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        (pixels, people), model, settings = batch, self.model, self.recipe.loss
        parts = model.parts(pixels)
        with torch.autocast(pixels.device.type, enabled=False):
            kernel = model.space.kernel
            margin = settings.margin * min(1.0, progress / _MARGIN_WARMUP_SHARE)
            logits = [head(kernel, kernel.points(model.evened(parts[at]))) for at, head in enumerate(model.heads)]
            targets = people.repeat(len(parts))
            held_back = torch.cat(logits) - margin * one_hot(targets, len(self._crops_of))
            softmax = cross_entropy(held_back, targets, label_smoothing=settings.smoothing)
            points = kernel.points(model.evened(joined(parts)))
            return softmax + settings.triplet * _triplet(kernel.logits(points, points), people)

    def validate(self) -> dict[str, float]:
        """No user has the training cameras, so half of the score is earned through other ones."""
        kernel = self.model.space.fixed_kernel
        plain, shifted = (
            mean_average_precision(kernel, Embedded(self._embed(pixels), self.val))
            for pixels in (self.val_pixels, self.shifted_val_pixels)
        )
        return {"mAP": plain, "mAP through other cameras": shifted, "score": (plain + shifted) / 2}

    @torch.no_grad()
    def clipped(self, pixels: Pixels) -> NDArray[np.bool_]:
        return np.asarray(self.model.space.kernel.is_clipped(self.outputs(pixels)).numpy(force=True))

    @torch.no_grad()
    def _embed(self, pixels: Pixels) -> NDArray[np.float32]:
        kernel = self.model.space.kernel
        return np.asarray(kernel.embed(kernel.points(self.outputs(pixels))).numpy(force=True))

    @torch.no_grad()
    def outputs(self, pixels: Pixels) -> Tensor:
        device = self.model.colour.mean.device
        with machine.autocast(device):
            batches = (torch.tensor(pixels[at : at + _BATCH], device=device) for at in range(0, len(pixels), _BATCH))
            return torch.cat([self.model.outputs(batch) for batch in batches])


def _triplet(logits: Tensor, people: Tensor) -> Tensor:
    """A soft form of "the farthest crop of the same person is nearer than the nearest of anyone else"."""
    same = people[:, None] == people
    farthest_own = (-logits).masked_fill(~same, _MASKED).logsumexp(dim=1)
    nearest_other = logits.masked_fill(same, _MASKED).logsumexp(dim=1)
    return softplus(farthest_own + nearest_other).mean()
