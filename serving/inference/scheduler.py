"""The scheduler, on whose threads every image is decoded and every network is run.

Batching is opportunistic: a free thread takes whatever is waiting, and never waits for more.
"""

import asyncio
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from curvelens.models.errors import BusyError, ImageError
from curvelens.models.images.sources import chunked
from curvelens.serving.inference.memory import MemoryBudget
from curvelens.serving.inference.tasks import BATCH_SIZE, Input, Task
from curvelens.serving.results import Failure

BatchObserver = Callable[[float, float, int], None]
"""Is called with the seconds that a batch waited, the seconds that it took, and its size."""

_BYTES_PER_IMAGE = 62_500  # Caps a batch at 2 MB of files, so that large photos are spread over the threads.
_MOST_INTERACTIVE_IMAGES = 4
_MOST_INTERACTIVE_SECONDS = 2
_BULK_NICENESS = 10


@dataclass(slots=True)
class _Chunk:
    task: Task[Any, Any]
    images: Sequence[Input]
    queued_at: float = field(default_factory=time.perf_counter)
    results: Future[Sequence[Any]] = field(default_factory=Future)

    @property
    def size(self) -> int:
        return sum(image.size for image in self.images)


class Scheduler:
    """Runs tasks in two lanes of threads, so that a cheap request never waits behind a bulk load.

    With `nice_bulk`, the operating system also gives the cores to the interactive lane first.
    """

    def __init__(
        self, *, threads: int, queue_size: int, nice_bulk: bool = False, observer: BatchObserver | None = None
    ) -> None:
        self._threads, self._observer, self._memory = threads, observer, MemoryBudget()
        self._interactive = _Lane(self._execute, threads, queue_size, 0)
        self._bulk = _Lane(self._execute, threads, queue_size, _BULK_NICENESS * nice_bulk)
        self._arriving = 0

    def run[Result](self, task: Task[Any, Result], images: Sequence[Input]) -> list[Result | Failure]:
        """Return a result for each image, in order. A full queue refuses all of them with `BusyError`."""
        return [result for future in self.submit(task, images) for result in future.result()]

    def run_one[Result](self, task: Task[Any, Result], image: Input) -> Result:
        """Return one image's result, or raise its `ImageError`."""
        (result,) = self.run(task, [image])
        if isinstance(result, Failure):
            raise ImageError(result.error.message, code=result.error.code)
        return result

    async def run_async[Result](self, task: Task[Any, Result], images: Sequence[Input]) -> list[Result | Failure]:
        """Do as `run` does, from an event loop. A lone, tiny image is run on the loop itself.

        Two hand-offs between threads take a fifth of a cell's time, and gain nothing unless another core can help.
        """
        if (one_core := self._threads == 1) or self._interactive.is_idle:
            self._arriving += 1
            try:
                await asyncio.sleep(0)  # Lets any requests that arrived together get this far too.
            finally:
                self._arriving -= 1
            if (one_core or (not self._arriving and self._interactive.is_idle)) and task.is_trivial(images):
                self._execute([chunk := _Chunk(task, images)])
                return list(chunk.results.result())
        return [result for future in self.submit(task, images) for result in await asyncio.wrap_future(future)]

    def submit[Result](
        self, task: Task[Any, Result], images: Sequence[Input]
    ) -> list[Future[Sequence[Result | Failure]]]:
        """Queue the images without waiting. Their results are those of the futures, one after another."""
        chunks = [_Chunk(task, some) for some in chunked(images, task.batch_size, _most_bytes(task))]
        cheap = len(images) <= _MOST_INTERACTIVE_IMAGES and task.cost(images) <= _MOST_INTERACTIVE_SECONDS
        (self._interactive if cheap else self._bulk).queue(chunks, len(images))
        return [chunk.results for chunk in chunks]

    def close(self) -> None:
        """Finish the running batches, and cancel those that wait."""
        self._interactive.close()
        self._bulk.close()

    def _execute(self, chunks: list[_Chunk]) -> None:
        images, began = [image for chunk in chunks for image in chunk.images], time.perf_counter()
        try:
            results = iter(chunks[0].task(images, self._memory))
        except Exception as error:  # The callers get it, and the thread lives on.
            for chunk in chunks:
                chunk.results.set_exception(error)
            return
        if self._observer:
            self._observer(began - chunks[0].queued_at, time.perf_counter() - began, len(images))
        for chunk in chunks:
            chunk.results.set_result([next(results) for _ in chunk.images])


class _Lane:
    """A bounded queue and its threads. Neighbouring chunks of one task share a batch, whoever sent them."""

    def __init__(self, execute: Callable[[list[_Chunk]], None], threads: int, queue_size: int, niceness: int) -> None:
        self._execute, self._queue_size, self._niceness = execute, queue_size, niceness
        self._chunks: deque[_Chunk] = deque()
        self._waiting_images = self._idle_threads = 0
        self._closed = False
        self._changed = threading.Condition(threading.Lock())
        self._threads = [threading.Thread(target=self._work, name="scheduler", daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    @property
    def is_idle(self) -> bool:
        return not self._chunks and self._idle_threads == len(self._threads)

    def queue(self, chunks: Sequence[_Chunk], images: int) -> None:
        with self._changed:
            if self._waiting_images and self._waiting_images + images > self._queue_size:
                raise BusyError("The server's queue is full. Try again in a moment.")
            self._chunks.extend(chunks)
            self._waiting_images += images
            self._changed.notify(len(chunks))

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for chunk in self._chunks:
                chunk.results.cancel()
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        if sys.platform == "linux" and self._niceness:  # Only there does a thread have a priority of its own.
            with suppress(OSError):
                os.nice(self._niceness)
        while batch := self._next_batch():
            if wanted := [chunk for chunk in batch if chunk.results.set_running_or_notify_cancel()]:
                self._execute(wanted)
            del batch, wanted  # Frees their uploads now, and not at the next batch.

    def _next_batch(self) -> list[_Chunk]:
        with self._changed:
            self._idle_threads += 1
            self._changed.wait_for(lambda: self._chunks or self._closed)
            self._idle_threads -= 1
            if self._closed:
                return []
            batch = [first := self._chunks.popleft()]
            count, size = len(first.images), first.size
            # A thread takes no more than its share of what waits, or the others would stand idle.
            most = min(first.task.batch_size, max(count, -(-self._waiting_images // len(self._threads))))
            while self._chunks and (chunk := self._chunks[0]).task is first.task:
                if count + len(chunk.images) > most or size + chunk.size > _most_bytes(first.task):
                    break
                count, size = count + len(chunk.images), size + chunk.size
                batch.append(self._chunks.popleft())
            self._waiting_images -= count
            return batch


def _most_bytes(task: Task[Any, Any]) -> int:
    return max(task.batch_size, BATCH_SIZE) * _BYTES_PER_IMAGE
