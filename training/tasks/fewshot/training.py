"""Episodic training of a prototypical network, with the recipe's kernel as its similarity."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from curvelens.models.bundle.folder import Bundle
from curvelens.models.errors import DataError
from curvelens.models.nets.extractor import Extractor
from curvelens.models.nets.few_shot import FewShotEncoder, FrozenHead, Whitening, build_head
from curvelens.serving.galleries.classes.estimators import Points
from curvelens.training.data.audit import Audit, audit
from curvelens.training.data.augment import augment
from curvelens.training.data.cache import Cache
from curvelens.training.data.disk_array import DiskArray, stride
from curvelens.training.data.examples import Example
from curvelens.training.data.folders import unused_notes
from curvelens.training.engine.device import in_float32
from curvelens.training.engine.predictions import Predictions, predict
from curvelens.training.engine.warm_start import check_restored, parent_weights
from curvelens.training.tasks.fewshot import episodes
from curvelens.training.tasks.fewshot.data import PathsByClass, at_most, by_class, read_part, training_parts
from curvelens.training.tasks.fewshot.settings import FewShotData, FewShotRecipe

_VALIDATION_EPISODES, _VALIDATION_WAYS = 40, 20  # Judgements.
_MOST_FITTED = 10_000  # Bounds the memory that fitting the whitening takes.


class Domain(NamedTuple):
    """The images of one data set, such as birds. `inputs` are a frozen backbone's features, or else pixels."""

    names: list[str]
    paths: list[Path]
    inputs: DiskArray
    classes: NDArray[np.int64]


class EpisodicTraining:
    def __init__(self, recipe: FewShotRecipe, data: Path, cache: Cache, parent: Bundle | None = None) -> None:
        self.recipe, self._cache, architecture = recipe, cache, recipe.model
        self.epoch_size, seed = recipe.episodes.per_epoch, recipe.data.split_seed(recipe.seed)
        self.audit = cache.memoise((data, recipe.data, seed), partial(_audit_split, recipe.data, data, seed, cache))
        shared = cache.frozen(architecture) if architecture.frozen and not parent else None
        torch.manual_seed(recipe.seed)
        extractor = shared or Extractor(architecture)
        self.encoder = FewShotEncoder(extractor, head := build_head(architecture, extractor), recipe.geometry)
        if parent:
            warm_start_encoder(self.encoder, parent)
        self.train, val = (self.read(by_class(self.audit.parts[part])) for part in ("train", "val"))
        self.val = {"held-out classes": val} | {
            folder.name: self.read(at_most(read_part(data / folder, None, "val"), recipe.data.per_class))
            for folder in recipe.data.other_subjects
        }
        self._members = episodes.class_members(self.train.classes, more_than=1)
        if len(self._members) < 2:
            raise DataError(f"{data} needs two training classes with at least two readable images each.")
        if isinstance(head, FrozenHead) and not parent:
            sample = stride(len(self.train.classes), _MOST_FITTED)
            head.fit(torch.tensor(self.train.inputs[sample]), torch.tensor(self.train.classes[sample]))
        self.model = nn.ModuleDict({"head": head, "space": self.encoder.space}) if architecture.frozen else self.encoder
        self.detail_from = extractor.subject_size if isinstance(head, FrozenHead) and architecture.taps else None

    def batch(self, indices: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        """Return inputs of shape episodes × ways × (shots + queries). No image is both support and query."""
        settings = self.recipe.episodes

        def images(members: NDArray[np.intp]) -> NDArray[np.intp]:
            support, queries = np.split(rng.permutation(members), [min(settings.shots, len(members) - 1)])
            return np.concatenate([np.resize(support, settings.shots), np.resize(queries, settings.queries)])

        ways = [rng.permutation(len(self._members))[: settings.ways] for _ in indices]
        chosen = np.array([[images(self._members[each]) for each in classes] for classes in ways])
        inputs = self.train.inputs[chosen.ravel()]
        if not self.recipe.model.frozen:
            inputs = np.stack([augment(image, self.recipe.augment, rng) for image in inputs])
        return (inputs.reshape(*chosen.shape, *inputs.shape[1:]),)

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        (inputs,), settings = batch, self.recipe.episodes
        points = self._points(inputs.flatten(0, 2)).unflatten(0, inputs.shape[:3])
        with in_float32(inputs.device):
            kernel, (count, ways) = self.encoder.space.kernel, inputs.shape[:2]
            prototypes = kernel.mean(points[:, :, : settings.shots], settings.mean)
            logits = kernel.logits(points[:, :, settings.shots :].flatten(1, 2), prototypes)
            classes = torch.arange(ways, device=inputs.device).repeat_interleave(settings.queries)
            return cross_entropy(logits.flatten(0, 1), classes.repeat(count))

    def validate(self) -> dict[str, float]:
        """Return each domain's accuracy, and their unweighted mean as the score."""
        metrics = {name: float(self.accuracies(domain).mean()) for name, domain in self.val.items()}
        return metrics | {"score": float(np.mean(list(metrics.values())))}

    def test(self, data: Path, count: int) -> dict[str, float]:
        """Score `count` 5-way episodes of the test classes, the same for every run. Only experiments ask for it."""
        settings, kernel = self.recipe.data, self.encoder.space.fixed_kernel
        where = data / settings.classes, settings.splits and data / settings.splits
        test = self.read(self._cache.memoise(("test classes", *where), lambda: read_part(*where, "test")))
        points, metrics = self.points(test), {}
        for shots in (1, 5):
            draw = partial(list[episodes.Episode], episodes.episodes(test.classes, ways=5, shots=shots, count=count))
            drawn = self._cache.memoise((*where, shots, count), draw)
            metrics[f"{shots}-shot"] = float(episodes.accuracies(self.scorer, points, drawn).mean())
        rim = np.linalg.norm(kernel.points(np.full((1, 1), 1e9, np.float32)))
        clipped = np.mean(np.linalg.norm(points, axis=1) > 0.99 * rim) if kernel.space == "poincare" else 0.0
        return metrics | {"clipped": float(clipped)}

    def accuracies(self, domain: Domain) -> NDArray[np.float64]:
        return episodes.accuracies(self.scorer, self.points(domain), self.episodes(domain))

    @property
    def scorer(self) -> episodes.Scorer:
        kernel, settings = self.encoder.space.fixed_kernel, self.recipe.episodes
        if settings.scored_by == "prototypes":
            return episodes.prototype_scorer(kernel, settings.mean)
        return episodes.gallery_scorer(kernel, self.detail_from)

    def episodes(self, domain: Domain) -> list[episodes.Episode]:
        """Return a data set's validation episodes: half 1-shot, and half with the recipe's shots, if classes allow."""
        shots = max(1, min(self.recipe.episodes.shots, int(np.median(np.bincount(domain.classes))) - 1))
        draw = partial(episodes.episodes, domain.classes, ways=_VALIDATION_WAYS, count=_VALIDATION_EPISODES)
        return [*draw(shots=1), *draw(shots=shots)]

    def held_out(self) -> Predictions:
        domain = self.val["held-out classes"]
        labels = [domain.names[each] for each in domain.classes]
        return Predictions.by_nearest(labels, domain.paths, self.points(domain), self.encoder.space.fixed_kernel)

    def points(self, domain: Domain) -> Points:
        return predict(self.model, self._points, domain.inputs)

    def read(self, classes: PathsByClass) -> Domain:
        paths = [path for each in classes.values() for path in each]
        labels = np.arange(len(classes)).repeat(list(map(len, classes.values())))
        rows = self._cache.inputs(paths, self.encoder.backbone, frozen=self.recipe.model.frozen)
        return Domain(list(classes), [paths[index] for index in rows.indices], rows, labels[rows.indices])

    def _points(self, inputs: Tensor) -> Tensor:
        return self.encoder.points(inputs if self.recipe.model.frozen else self.encoder.backbone(inputs))


def _audit_split(settings: FewShotData, data: Path, seed: int, cache: Cache) -> Audit:
    source, splits = data / settings.classes, settings.splits and data / settings.splits
    train, val = (
        [Example(path, name, str(path)) for name, paths in at_most(part, settings.per_class).items() for path in paths]
        for part in training_parts(source, splits, settings.val_share, seed)
    )
    return audit({"train": train, "val": val}, cache, () if splits else unused_notes(source))


def warm_start_encoder(net: FewShotEncoder, parent: Bundle) -> None:
    (stored := parent_weights(parent)).restore(net)
    for name, module in net.named_modules():
        if isinstance(module, Whitening) and (gains := stored.gains(f"{name}.axes")) is not None:
            module.log_gains.data = gains.log()
    check_restored(net, parent)
