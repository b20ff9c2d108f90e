"""Answering for the images that could be read, while the others keep their places."""

from collections.abc import Iterable, Sequence

import numpy as np

from curvelens.models.images.sources import ImageSource
from curvelens.serving.galleries.storage.rows import Vectors
from curvelens.serving.results import Failure


def readable_ones(images: Sequence[ImageSource], embedded: Sequence[Vectors | Failure]) -> tuple[list[str], Vectors]:
    read = [(image.name, each) for image, each in zip(images, embedded, strict=True) if not isinstance(each, Failure)]
    return [name for name, _ in read], np.array([vector for _, vector in read], np.float32)


def in_place[Answer](answers: Iterable[Answer], embedded: Sequence[Vectors | Failure]) -> list[Answer | Failure]:
    remaining = iter(answers)
    return [each if isinstance(each, Failure) else next(remaining) for each in embedded]
