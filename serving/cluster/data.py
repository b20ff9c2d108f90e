"""Bulk embedding and loading on Ray Data.

Rows have `bytes` and perhaps `path`, as `ray.data.read_binary_files(..., include_paths=True)` gives them. A row that
fails has its reason under `error`, which is empty for the others.
"""

from typing import Any

import numpy as np
import ray.data
from numpy.typing import NDArray

from curvelens.models.images.sources import ImageSource
from curvelens.models.validation import checked
from curvelens.serving.galleries.options import ImageCaptions
from curvelens.serving.results import Failure
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings

Batch = dict[str, NDArray[Any]]

_IMAGES_AT_ONCE = 256


def embed(images: ray.data.Dataset, model: str, *, actors: int = 2, **settings: Any) -> ray.data.Dataset:
    """Replace each row's `bytes` with its `embedding`, which is NaN for an image that fails."""
    return _mapped(images, _Embedder, model, actors, settings)


def load(images: ray.data.Dataset, gallery: str, *, actors: int = 2, **settings: Any) -> ray.data.Dataset:
    """Add each image with its `label` and its `metadata` (JSON), and give its `id`. A repeated load adds nothing."""
    loaded: ray.data.Dataset = _mapped(images, _Loader, gallery, actors, settings).materialize()
    return loaded


def _mapped(images: ray.data.Dataset, work: type, name: str, actors: int, options: dict[str, Any]) -> ray.data.Dataset:
    settings = Settings.load(**{"cores": 1, **options, "workers": 1})
    return images.map_batches(
        work,
        batch_size=_IMAGES_AT_ONCE,
        fn_constructor_args=(name, settings),
        compute=ray.data.ActorPoolStrategy(size=actors),
        num_cpus=settings.threads,
        num_gpus=float(settings.device == "cuda"),
    )


class _Worker:
    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self.service = name, Service(settings)


class _Embedder(_Worker):
    def __call__(self, batch: Batch) -> Batch:
        results = self.service.vectors(model := self.service.model(self.name), _images(batch))
        missing = np.full(model.dimensions, np.nan, np.float32)
        return _with_results(
            batch, results, embedding=np.stack([missing if isinstance(each, Failure) else each for each in results])
        )


class _Loader(_Worker):
    def __call__(self, batch: Batch) -> Batch:
        given = {column: batch[column].tolist() for column in ("label", "metadata") if column in batch}
        captions = [
            {key: each[row] for key, each in given.items() if each[row] is not None}
            for row in range(len(batch["bytes"]))
        ]
        results = self.service.items.add(self.name, _images(batch), checked(ImageCaptions, {"captions": captions}))
        return _with_results(
            batch, results, id=np.array(["" if isinstance(each, Failure) else each.id for each in results])
        )


def _images(batch: Batch) -> list[ImageSource]:
    names = batch["path"] if "path" in batch else ["image"] * len(batch["bytes"])
    return [
        ImageSource.from_bytes(bytes(content), str(name)) for content, name in zip(batch["bytes"], names, strict=True)
    ]


def _with_results(batch: Batch, results: list[Any], **columns: NDArray[Any]) -> Batch:
    errors = np.array([each.error.message if isinstance(each, Failure) else "" for each in results])
    return {name: column for name, column in batch.items() if name != "bytes"} | columns | {"error": errors}
