"""Worker threads that batch whatever is waiting, and never wait for more."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from curvelens.models.errors import BusyError
from curvelens.models.images.sources import ImageSource, chunked

Result = TypeVar("Result")

BATCH_SIZE = 32
_BATCH_BYTES = 2_000_000  # Large photos take long to decode, and are better spread over the threads.


@dataclass(slots=True)
class _Job:
    work: Callable[[Sequence[ImageSource]], Sequence[Any]]
    sources: Sequence[ImageSource]
    batch_size: int
    done: Future[Sequence[Any]] = field(default_factory=Future)


class Batcher:
    def __init__(self, *, threads: int, queue_size: int) -> None:
        self._queue_size = queue_size
        self._jobs: deque[_Job] = deque()
        self._waiting = 0
        self._closed = False
        self._changed = threading.Condition()
        self._threads = [threading.Thread(target=self._run, name="batcher", daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    def submit(
        self,
        work: Callable[[Sequence[ImageSource]], Sequence[Result]],
        sources: Sequence[ImageSource],
        *,
        batch_size: int = BATCH_SIZE,
    ) -> list[Future[Sequence[Result]]]:
        """Queue all of `sources` or none. Their results are those of the futures, one after another.

        Callers that pass the same `work` may share a batch, so it must answer for a bad image and not raise.
        """
        jobs = [_Job(work, chunk, batch_size) for chunk in chunked(sources, batch_size, _BATCH_BYTES)]
        with self._changed:
            if self._waiting and self._waiting + len(sources) > self._queue_size:
                raise BusyError("The server's queue is full. Try again in a moment.")
            self._jobs.extend(jobs)
            self._waiting += len(sources)
            self._changed.notify(len(jobs))
        return [job.done for job in jobs]

    def close(self) -> None:
        """Finish the batches in hand, and drop those that wait."""
        with self._changed:
            self._closed = True
            for job in self._jobs:
                job.done.cancel()
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _run(self) -> None:
        while jobs := self._take():
            if wanted := [job for job in jobs if job.done.set_running_or_notify_cancel()]:
                _complete(wanted)

    def _take(self) -> list[_Job]:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._closed)
            if self._closed:
                return []
            jobs = [self._jobs.popleft()]
            sources = list(jobs[0].sources)
            while self._jobs and self._jobs[0].work == jobs[0].work:
                joined = [*sources, *self._jobs[0].sources]
                if len(joined) > jobs[0].batch_size or sum(source.size for source in joined) > _BATCH_BYTES:
                    break
                jobs.append(self._jobs.popleft())
                sources = joined
            self._waiting -= len(sources)
            return jobs


def collect(futures: Sequence[Future[Sequence[Result]]]) -> list[Result]:
    return [result for future in futures for result in future.result()]


def _complete(jobs: list[_Job]) -> None:
    try:
        results = iter(jobs[0].work([source for job in jobs for source in job.sources]))
    except Exception as error:  # The callers are told, and the thread lives on.
        for job in jobs:
            job.done.set_exception(error)
    else:
        for job in jobs:
            job.done.set_result([next(results) for _ in job.sources])
