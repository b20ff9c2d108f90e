"""The unit of work that the scheduler runs."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from curvelens.models.errors import ImageError
from curvelens.models.images.decode import Pixels, count_pixels
from curvelens.models.images.sources import ImageSource
from curvelens.serving.inference.memory import MemoryBudget
from curvelens.serving.results import Failure

type Input = ImageSource | Pixels
"""A file, or RGB pixels that are decoded already, such as a video's frame."""

BATCH_SIZE = 32

_TRIVIAL_SECONDS = 0.002  # The longest that an event loop may be held. A cell takes about a third of it.
_TRIVIAL_BYTES, _TRIVIAL_PIXELS = 100_000, 256 * 256
_COST_SMOOTHING = 0.2
_NO_LIMIT = MemoryBudget(2**62)


@dataclass(eq=False)
class Task[Prepared, Result]:
    """Work on images in two steps: `prepare` decodes and shrinks each one, and `finish` runs a batch of those.

    An `ImageError` in `prepare` fails that image alone, since several callers may share a batch.
    """

    prepare: Callable[[Any], Prepared]
    finish: Callable[[list[Prepared]], Sequence[Result]]
    batch_size: int = BATCH_SIZE
    _seconds_per_image: float | None = field(default=None, init=False)

    @staticmethod
    def each[Answer](function: Callable[[ImageSource], Answer], *, batch_size: int = 1) -> Task[Answer, Answer]:
        """Make a task that does all its work on one file at a time."""
        return Task(function, list, batch_size)

    def __call__(self, images: Sequence[Input], memory: MemoryBudget = _NO_LIMIT) -> list[Result | Failure]:
        """Run one batch on the caller's thread, and update the moving average of its cost."""
        began = time.perf_counter()
        prepared = [self._prepare_one(image, memory) for image in images]
        usable = [each for each in prepared if not isinstance(each, Failure)]
        results = iter(self.finish(usable) if usable else ())
        if usable:
            seconds = (time.perf_counter() - began) / len(usable)
            before = self._seconds_per_image or seconds
            self._seconds_per_image = before + _COST_SMOOTHING * (seconds - before)
        return [each if isinstance(each, Failure) else next(results) for each in prepared]

    def cost(self, images: Sequence[Input]) -> float:
        """Estimate the seconds that these images will take, or 0 before the first run."""
        return len(images) * (self._seconds_per_image or 0)

    def is_trivial(self, images: Sequence[Input]) -> bool:
        """Say whether this is one image that will surely take no more than a millisecond or two."""
        if len(images) != 1 or not 0 < self.cost(images) <= _TRIVIAL_SECONDS or images[0].size > _TRIVIAL_BYTES:
            return False
        return not isinstance(image := images[0], ImageSource) or 0 < count_pixels(image.read()) <= _TRIVIAL_PIXELS

    def _prepare_one(self, image: Input, memory: MemoryBudget) -> Prepared | Failure:
        if not isinstance(image, ImageSource):
            return self.prepare(image)
        try:
            data = image.read()
            with memory.reserved(count_pixels(data)):
                return self.prepare(replace(image, fetch=lambda: data))
        except ImageError as error:
            return Failure.of(image.name, error, image.page)
