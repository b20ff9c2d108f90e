"""The loaded models of one process, and the scheduler that runs them."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Self

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from curvelens.models.bundle.backbones import Backbones
from curvelens.models.bundle.catalogue import Catalogue
from curvelens.models.bundle.folder import Bundle
from curvelens.models.errors import BundleError
from curvelens.models.hardware import available_memory
from curvelens.models.images.crop import Box
from curvelens.models.images.sources import ImageSource
from curvelens.serving.inference.model import Model
from curvelens.serving.inference.previews import SIDE, preview_task
from curvelens.serving.inference.results import Classification, Embedding, Embeddings, ModelInfo, Models, Preview
from curvelens.serving.inference.scheduler import BatchObserver, Scheduler
from curvelens.serving.inference.tasks import Input
from curvelens.serving.results import Failure
from curvelens.serving.settings import Settings

_MEMORY_SHARE = 0.2
"""Of the machine's memory, for the models of all workers. The three built-in ones take about 130 MB."""


class Engine:
    """Loads models by name, and unloads the least recently used ones when they outgrow their share of memory."""

    def __init__(self, settings: Settings, *, serving: bool = False, observer: BatchObserver | None = None) -> None:
        self.settings, self.threads, self.device = settings, settings.threads, settings.device
        self.catalogue = Catalogue(settings.folder("models"))
        self.backbones = Backbones(settings.folder("assembled"), settings.backbones)
        self.scheduler = Scheduler(
            threads=settings.threads, queue_size=settings.queue_size, nice_bulk=serving, observer=observer
        )
        budget = math.ceil(_MEMORY_SHARE * available_memory() / settings.workers)
        self._models = LRUCache[str, Model](budget, lambda model: min(model.nbytes, budget))
        self._unlisted: dict[str, Bundle] = {}
        self._lookup, self._loading = threading.Lock(), threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the scheduler's threads."""
        self.scheduler.close()

    def models(self) -> Models:
        """List every model, and every bundle that cannot be used."""
        listing = Models(models=[])
        for name in self.catalogue.names():
            try:
                listing.models.append(self.named(name).info)
            except BundleError as error:
                listing.unusable.append(Failure.of(name, error))
        return listing

    def describe(self, model: str) -> ModelInfo:
        """Describe a model without downloading anything."""
        return (found if (found := self.named(model)).needs_download else self.model(model)).info

    def classify(self, model: str, images: Sequence[ImageSource]) -> list[Classification | Failure]:
        """Give each image one of the model's own labels."""
        return self.scheduler.run(self.model(model).classifier.classify, images)

    def embed(self, model: str, images: Sequence[ImageSource]) -> Embeddings:
        """Turn each image into a vector."""
        loaded = self.model(model)
        return Embeddings(metric=loaded.manifest.metric, results=self.scheduler.run(loaded.encoder.embed, images))

    def embed_attributes(self, model: str, rows: Sequence[Mapping[str, float]]) -> Embeddings:
        """Predict, for each row of attributes, where the photos of such a class would lie."""
        named = self.named(model)
        vectors = enumerate(named.attribute_encoder.embed(rows).tolist(), 1)
        results = [Embedding(name=f"row {row}", embedding=vector) for row, vector in vectors]
        return Embeddings(metric=named.manifest.metric, results=[*results])

    def previews(self, images: Sequence[ImageSource], side: int = SIDE) -> list[Preview | Failure]:
        """Make an upright thumbnail of each image, as a data URL."""
        return self.scheduler.run(preview_task(side), images)

    def vectors(
        self, model: Model, images: Sequence[Input], box: Box | None = None
    ) -> list[NDArray[np.float32] | Failure]:
        """Embed each image, or the part of it within `box`, as an array."""
        if not images:  # A model that reads no images has no encoder to ask for.
            return []
        return self.scheduler.run(model.encoder.vectors_within(box) if box else model.encoder.vectors, images)

    def use(self, bundle: Bundle) -> str:
        """Make a bundle outside the catalogue known to this process. Return the name to call it by."""
        self._unlisted[str(bundle.folder)] = bundle
        return str(bundle.folder)

    def model(self, name: str) -> Model:
        """Return a model that is ready to run. Only this model's callers wait for its backbone's download."""
        (model := self.named(name)).load()
        return model

    def named(self, name: str) -> Model:
        """Return a model without waiting for its backbone."""
        return self.cached(name, lambda: self._unlisted.get(name) or self.catalogue.open(name))

    def loaded(self, name: str) -> Model | None:
        """Return a model only if that takes no waiting."""
        return model if (model := self._current(name)) and model.is_loaded else None

    def cached(self, key: str, open_bundle: Callable[[], Bundle]) -> Model:
        """Return the model that is kept under `key`. Open it if there is none, or if its folder has changed."""
        if model := self._current(key):
            return model
        with self._loading:
            model = self._current(key) or Model(open_bundle(), self.device, self.backbones)
            with self._lookup:
                self._models[key] = model
            return model

    def _current(self, key: str) -> Model | None:
        with self._lookup:
            model = self._models.get(key)
        return model if model and model.bundle.is_current() else None
