"""The models of one process, and the threads that run them."""

import threading
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.catalogue import Catalogue
from curvelens.models.bundle.folder import Bundle
from curvelens.models.errors import BundleError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.batching import Batcher, collect
from curvelens.serving.model import Model
from curvelens.serving.results import Classification, Embeddings, Failure, ModelInfo, Models
from curvelens.serving.settings import Settings


class Engine:
    def __init__(self, settings: Settings) -> None:
        self.catalogue = Catalogue(settings.folder("models"))
        self.threads = settings.threads
        self.batcher = Batcher(threads=settings.threads, queue_size=settings.queue_size)
        self.device = settings.device
        self._loaded: dict[str, Model] = {}
        self._loading = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def loaded(self, name: str) -> Model | None:
        """The model, if it can be had without waiting and its bundle has not been replaced or removed since."""
        model = self._loaded.get(name)
        return model if model and model.bundle.is_current() else None

    def model(self, name: str) -> Model:
        with self._loading:
            if not self.loaded(name):
                self._loaded[name] = Model(self.catalogue.open(name), self.device)
            return self._loaded[name]

    def use(self, bundle: Bundle) -> str:
        """Load a bundle that is not in the catalogue, for this process only. Gives the name to call it by."""
        self._loaded[str(bundle.folder)] = Model(bundle, self.device)
        return str(bundle.folder)

    def models(self) -> Models:
        listing = Models(models=[])
        for name in self.catalogue.names():
            try:
                listing.models.append(self.model(name).info)
            except BundleError as error:
                listing.unusable.append(Failure.of(name, error))
        return listing

    def describe(self, model: str) -> ModelInfo:
        return self.model(model).info

    def classify(self, model: str, images: Sequence[ImageSource]) -> list[Classification | Failure]:
        return collect(self.batcher.submit(self.model(model).classify, images))

    def embed(self, model: str, images: Sequence[ImageSource]) -> Embeddings:
        loaded = self.model(model)
        return Embeddings(metric=loaded.manifest.metric, results=collect(self.batcher.submit(loaded.embed, images)))

    def vectors(self, model: Model, images: Sequence[ImageSource]) -> list[NDArray[np.float32] | Failure]:
        return collect(self.batcher.submit(model.vectors, images))

    def close(self) -> None:
        self.batcher.close()
