"""The network that turns an image into an embedding."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from curvelens.models.bundle.manifest import Manifest
from curvelens.models.bundle.runtime import CUDA, Outputs, Session
from curvelens.models.images.crop import Box, crop
from curvelens.models.images.decode import Pixels, decode, load_pixels, stretch
from curvelens.models.images.sources import ImageSource
from curvelens.serving.inference.results import Embedding
from curvelens.serving.inference.tasks import BATCH_SIZE, Input, Task
from curvelens.serving.results import Notice, unread_pages

_GPU_BATCH_SIZE = 128


class Resized(NamedTuple):
    """An image at the encoder's input size."""

    name: str
    pixels: Pixels
    warnings: list[Notice]


class Encoder:
    """Offers a task for each form of answer: `embed` for the API, `vectors` as arrays, and `outputs` in full."""

    def __init__(self, session: Session, manifest: Manifest) -> None:
        self.session, self._size = session, manifest.input_size
        # On a CPU a transformer gains nothing from a batch, so even a few photos are spread over the threads.
        self._batch_size = _GPU_BATCH_SIZE if session.provider == CUDA else 1 if manifest.backbone else BATCH_SIZE
        self.embed = self.task(_embedding)
        self.vectors = self.task(_vector)
        self.outputs = self.task(lambda _, outputs: outputs)

    def vectors_within(self, box: Box) -> Task[Resized, NDArray[np.float32]]:
        """Make a task like `vectors` that sees only this part of each image."""
        return self.task(_vector, box)

    def task[Answer](
        self, answer: Callable[[Resized, Outputs], Answer], box: Box | None = None
    ) -> Task[Resized, Answer]:
        """Make a task that runs the graph, and passes each image and its own row of the outputs to `answer`."""

        def finish(images: list[Resized]) -> list[Answer]:
            outputs = self.session.run(np.stack([image.pixels for image in images])).items()
            return [answer(image, {name: rows[at] for name, rows in outputs}) for at, image in enumerate(images)]

        return Task(partial(self._resize, box=box), finish, self._batch_size)

    def _resize(self, image: Input, box: Box | None) -> Resized:
        if not isinstance(image, ImageSource):
            return Resized("image", stretch(crop(Image.fromarray(image), box), self._size), [])
        data = image.read()
        pixels = stretch(crop(decode(data).image, box), self._size) if box else load_pixels(data, self._size)
        return Resized(image.name, pixels, unread_pages(data))


def _embedding(image: Resized, outputs: Outputs) -> Embedding:
    return Embedding(name=image.name, warnings=image.warnings, embedding=outputs["embedding"].tolist())


def _vector(_: Resized, outputs: Outputs) -> NDArray[np.float32]:
    return outputs["embedding"]
