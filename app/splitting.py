"""Splitting many images, vectors or ids into parts that each fit one request."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import batched
from typing import Any

from curvelens.models.images.sources import ImageSource, chunked
from curvelens.models.progress import ProgressCallback, no_progress

# Well below the server's limits of 1,000 images, 4 GB and 10,000 vectors or ids, so that a retry costs little.
IMAGES_PER_REQUEST, _BYTES_PER_REQUEST, _RECORDS_PER_REQUEST = 256, 100_000_000, 5_000


def parts(
    items: Collection[Any], report: ProgressCallback = no_progress, doing: str = "", *, images: int = IMAGES_PER_REQUEST
) -> Iterator[slice]:
    """Yield the slice of `items` for each request, and report progress before it."""
    runs: Iterable[Sequence[object]] = batched(range(len(items)), _RECORDS_PER_REQUEST, strict=False)
    if len(items) and isinstance(next(iter(items)), ImageSource):
        runs = chunked(items, images, _BYTES_PER_REQUEST)
    done = 0
    for run in runs:
        report(doing, done, len(items))
        yield slice(done, done := done + len(run))


def joined[Answer](answers: Iterable[Answer]) -> Answer:
    """Return the last of several answers, with the `results` of them all."""
    every: list[Any] = list(answers)
    whole: Answer = every[-1].model_copy(update={"results": [each for answer in every for each in answer.results]})
    return whole
