"""Turning a request's images or vectors into named queries, and putting the answers back in the request's order."""

from collections.abc import Iterable, Sequence

import numpy as np

from curvelens.models.errors import ImageError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.galleries.index.snapshot import Snapshot
from curvelens.serving.galleries.storage.rows import Vectors, checked_vectors
from curvelens.serving.results import Failure, Notice, Warned, unread_pages


def given_vectors(snapshot: Snapshot, vectors: Sequence[Vectors]) -> tuple[list[str], Vectors]:
    names = [f"vector {place}" for place in range(1, len(vectors) + 1)]
    return names, checked_vectors(snapshot.gallery, snapshot.kernel, vectors)


def readable_ones(images: Sequence[ImageSource], embedded: Sequence[Vectors | Failure]) -> tuple[list[str], Vectors]:
    read = [(image.name, each) for image, each in zip(images, embedded, strict=True) if not isinstance(each, Failure)]
    return [name for name, _ in read], np.array([vector for _, vector in read], np.float32)


def in_place[Answer: Warned](
    answers: Iterable[Answer | Failure], images: Sequence[ImageSource], embedded: Sequence[Vectors | Failure]
) -> list[Answer | Failure]:
    """Give each image its failure, or else the next answer, with a warning of any pages that were not read."""
    remaining = iter(answers)
    results = [each if isinstance(each, Failure) else next(remaining) for each in embedded]
    for image, result in zip(images, results, strict=True):
        if not isinstance(result, Failure):
            result.warnings = _warnings(image)
    return results


def named_warnings(images: Iterable[ImageSource]) -> list[Notice]:
    """List the warnings for an answer that several images share."""
    return [
        Notice(code=notice.code, message=f"{image.name}: {notice.message}")
        for image in images
        for notice in _warnings(image)
    ]


def _warnings(image: ImageSource) -> list[Notice]:
    try:
        return unread_pages(image.read())
    except ImageError:  # The image's own result reports this.
        return []
