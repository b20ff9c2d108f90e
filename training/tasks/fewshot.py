"""Episodic training: each step, a few examples of a few classes must give the right labels to their other images."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from curvelens.models.errors import DataError
from curvelens.models.nets.few_shot import Extractor, FewShotEncoder, FrozenHead, TrainedHead
from curvelens.serving.galleries.classes.machines import Points
from curvelens.training import machine
from curvelens.training.data.arrays import decoded
from curvelens.training.data.augment import augment
from curvelens.training.data.features import FeatureCache
from curvelens.training.fewshot import episodes, sets
from curvelens.training.settings.few_shot import FewShotRecipe

_VALIDATION_EPISODES, _VALIDATION_WAYS = 40, 20
_BATCH = 64

logger = logging.getLogger(__name__)


class Subject(NamedTuple):
    """`inputs` are a frozen backbone's features, or else pixels."""

    paths: list[Path]
    inputs: NDArray[Any]
    classes: NDArray[np.int64]


class FewShotTask:
    def __init__(self, recipe: FewShotRecipe, data: Path, cache: Path, device: torch.device) -> None:
        self.recipe, self._cache = recipe, cache
        settings, architecture = recipe.data, recipe.model
        splits = settings.splits and data / settings.splits
        train, val = sets.training_parts(data / settings.classes, splits, settings.val_share, recipe.seed)
        torch.manual_seed(recipe.seed)
        extractor = Extractor(architecture)
        self._features = FeatureCache(extractor, architecture, cache, device) if architecture.frozen else None
        logger.info("Reading %d classes to train on, and %d to choose on.", len(train), len(val))
        self.train = self._read(train)
        others = {folder.name: sets.read_part(data / folder, None, "val") for folder in settings.other_subjects}
        self.val = {name: self._read(classes) for name, classes in ({"held-out classes": val} | others).items()}
        self._members = [
            places
            for each in np.unique(self.train.classes)
            if len(places := np.flatnonzero(self.train.classes == each)) > 1
        ]
        if len(self._members) < 2:
            raise DataError(f"{data} needs two training classes with at least two readable images each.")

        head: nn.Module = TrainedHead(extractor.size, affine=False)
        if architecture.frozen:
            head = FrozenHead(extractor.size, extractor.subject_size, architecture.detail_size)
            head.fit(torch.tensor(self.train.inputs), torch.tensor(self.train.classes))
        self.encoder = FewShotEncoder(extractor, head, recipe.geometry)
        self.model = nn.ModuleDict({"head": head, "space": self.encoder.space}) if architecture.frozen else self.encoder
        self.detail_from = extractor.subject_size if architecture.frozen and architecture.taps else None

    @property
    def epoch_size(self) -> int:
        return self.recipe.episodes.per_epoch

    def batch(self, places: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        """Episodes × ways × (shots + queries) inputs. A small class repeats its queries, and never its examples."""
        settings = self.recipe.episodes

        def images(members: NDArray[np.intp]) -> NDArray[np.intp]:
            support, queries = np.split(rng.permutation(members), [min(settings.shots, len(members) - 1)])
            return np.concatenate([np.resize(support, settings.shots), np.resize(queries, settings.queries)])

        ways = [rng.permutation(len(self._members))[: settings.ways] for _ in places]
        chosen = np.array([[images(self._members[each]) for each in classes] for classes in ways])
        inputs = self.train.inputs[chosen.ravel()]
        if not self._features:
            inputs = np.stack([augment(image, self.recipe.augment, rng) for image in inputs])
        return (inputs.reshape(*chosen.shape, *inputs.shape[1:]),)

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        (inputs,), settings = batch, self.recipe.episodes
        points = self._points(inputs.flatten(0, 2)).unflatten(0, inputs.shape[:3])
        with torch.autocast(inputs.device.type, enabled=False):
            kernel, (count, ways) = self.encoder.space.kernel, inputs.shape[:2]
            prototypes = kernel.mean(points[:, :, : settings.shots], settings.mean)
            logits = kernel.logits(points[:, :, settings.shots :].flatten(1, 2), prototypes)
            classes = torch.arange(ways, device=inputs.device).repeat_interleave(settings.queries)
            return cross_entropy(logits.flatten(0, 1), classes.repeat(count))

    def validate(self) -> dict[str, float]:
        """As a gallery would classify. Each subject counts alike."""
        figures = {name: float(self.accuracies(subject).mean()) for name, subject in self.val.items()}
        return figures | {"score": float(np.mean(list(figures.values())))}

    def accuracies(self, subject: Subject) -> NDArray[np.float64]:
        scorer = episodes.as_a_gallery(self.encoder.space.fixed_kernel, self.detail_from)
        return episodes.accuracies(scorer, self.points(subject), self.episodes(subject))

    def episodes(self, subject: Subject) -> list[episodes.Episode]:
        """Half of them with one example a class."""
        shots = max(1, min(self.recipe.episodes.shots, int(np.median(np.bincount(subject.classes))) - 1))
        draw = partial(episodes.episodes, subject.classes, ways=_VALIDATION_WAYS, count=_VALIDATION_EPISODES)
        return [*draw(shots=1), *draw(shots=shots)]

    @torch.no_grad()
    def points(self, subject: Subject) -> Points:
        device = self.encoder.space.log_xi.device
        batches = (
            torch.tensor(subject.inputs[at : at + _BATCH], device=device)
            for at in range(0, len(subject.inputs), _BATCH)
        )
        with machine.autocast(device):
            return np.asarray(torch.cat(list(map(self._points, batches))).numpy(force=True))

    def _points(self, inputs: Tensor) -> Tensor:
        return self.encoder.points(inputs if self._features else self.encoder.backbone(inputs))

    def _read(self, classes: sets.Classes) -> Subject:
        kept = sets.at_most(classes, self.recipe.data.per_class)
        paths = [path for each in kept.values() for path in each]
        labels = np.arange(len(kept)).repeat(list(map(len, kept.values())))
        inputs, places = (
            self._features.of(paths) if self._features else decoded(paths, self.recipe.model.input_size, self._cache)
        )
        return Subject([paths[place] for place in places], inputs, labels[places])
