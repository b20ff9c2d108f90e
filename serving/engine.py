"""The models of one process, and the threads that run them."""

import threading
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.backbones import Backbones
from curvelens.models.bundle.catalogue import Catalogue
from curvelens.models.bundle.folder import Bundle
from curvelens.models.errors import BundleError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.batching import Batcher, Watch, collect
from curvelens.serving.model import Model
from curvelens.serving.results import Classification, Embedding, Embeddings, Failure, ModelInfo, Models
from curvelens.serving.settings import Settings


class Engine:
    def __init__(self, settings: Settings, *, serving: bool = False, watch: Watch | None = None) -> None:
        self.settings = settings
        self.catalogue = Catalogue(settings.folder("models"))
        self.backbones = Backbones(settings.folder("assembled"), settings.backbones)
        self.threads = settings.threads
        self.batcher = Batcher(threads=settings.threads, queue_size=settings.queue_size, yields=serving, watch=watch)
        self.device = settings.device
        self._models: dict[str, Model] = {}
        self._loading = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def loaded(self, name: str) -> Model | None:
        """The model, if it can be had without waiting and its bundle has not been replaced or removed since."""
        model = self._models.get(name)
        return model if model and model.is_loaded and model.bundle.is_current() else None

    def model(self, name: str) -> Model:
        """Ready to run. Only this model's callers wait for its backbone."""
        (model := self.named(name)).load()
        return model

    def open(self, bundle: Bundle) -> Model:
        return Model(bundle, self.device, self.backbones)

    def use(self, bundle: Bundle) -> str:
        """Load a bundle that is not in the catalogue, for this process only. Gives the name to call it by."""
        self._models[str(bundle.folder)] = self.open(bundle)
        return str(bundle.folder)

    def models(self) -> Models:
        listing = Models(models=[])
        for name in self.catalogue.names():
            try:
                listing.models.append(self.named(name).info)
            except BundleError as error:
                listing.unusable.append(Failure.of(name, error))
        return listing

    def describe(self, model: str) -> ModelInfo:
        """Asks for no download."""
        return (found if (found := self.named(model)).needs_download else self.model(model)).info

    def classify(self, model: str, images: Sequence[ImageSource]) -> list[Classification | Failure]:
        loaded = self.model(model)
        return collect(self.batcher.submit(loaded.classify, images, batch_size=loaded.batch_size))

    def embed(self, model: str, images: Sequence[ImageSource]) -> Embeddings:
        loaded = self.model(model)
        return Embeddings(
            metric=loaded.manifest.metric,
            results=collect(self.batcher.submit(loaded.embed, images, batch_size=loaded.batch_size)),
        )

    def embed_attributes(self, model: str, rows: Sequence[Mapping[str, float]]) -> Embeddings:
        """Where the photos of classes with these attributes would lie."""
        named = self.named(model)
        placed = enumerate(named.place_attributes(rows).tolist(), 1)
        results = [Embedding(name=f"row {row}", embedding=vector) for row, vector in placed]
        return Embeddings(metric=named.manifest.metric, results=[*results])

    def vectors(self, model: Model, images: Sequence[ImageSource]) -> list[NDArray[np.float32] | Failure]:
        model.load()
        return collect(self.batcher.submit(model.vectors, images, batch_size=model.batch_size))

    def close(self) -> None:
        self.batcher.close()

    def named(self, name: str) -> Model:
        """Without waiting for its backbone."""
        with self._loading:
            if name not in self._models or not self._models[name].bundle.is_current():
                self._models[name] = self.open(self.catalogue.open(name))
            return self._models[name]
