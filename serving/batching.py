"""Worker threads that batch whatever is waiting, and never wait for more."""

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

from curvelens.models.errors import BusyError
from curvelens.models.images.sources import ImageSource, chunked

Watch = Callable[[float, float, int], None]
"""Told the seconds that a batch waited, the seconds that it took, and its size."""

BATCH_SIZE = 32
_BYTES_PER_IMAGE = 62_500  # Large photos take long to decode, and are better spread over the threads.
_MOST_IN_A_SMALL_JOB = 4
_NICENESS_OF_BULK = 10


@dataclass(slots=True)
class _Job:
    work: Callable[[Sequence[ImageSource]], Sequence[Any]]
    sources: Sequence[ImageSource]
    batch_size: int
    queued_at: float = field(default_factory=time.perf_counter)
    done: Future[Sequence[Any]] = field(default_factory=Future)


class Batcher:
    """A few images have a lane of their own, so that a search never waits behind a bulk load.

    Where somebody may be waiting, bulk work also `yields` the cores to them.
    """

    def __init__(self, *, threads: int, queue_size: int, yields: bool = False, watch: Watch | None = None) -> None:
        self._small = _Lane(threads, queue_size, watch, 0)
        self._bulk = _Lane(threads, queue_size, watch, _NICENESS_OF_BULK * yields)

    def submit[Result](
        self,
        work: Callable[[Sequence[ImageSource]], Sequence[Result]],
        sources: Sequence[ImageSource],
        *,
        batch_size: int = BATCH_SIZE,
    ) -> list[Future[Sequence[Result]]]:
        """Queue all of `sources` or none. Their results are those of the futures, one after another.

        Callers that pass the same `work` may share a batch, so it must answer for a bad image and not raise.
        """
        jobs = [_Job(work, chunk, batch_size) for chunk in chunked(sources, batch_size, _most_bytes(batch_size))]
        (self._small if len(sources) <= _MOST_IN_A_SMALL_JOB else self._bulk).queue(jobs, len(sources))
        return [job.done for job in jobs]

    @property
    def is_idle(self) -> bool:
        """Of the lane for a few images."""
        return self._small.is_idle

    def run_here[Result](
        self, work: Callable[[Sequence[ImageSource]], Sequence[Result]], sources: Sequence[ImageSource]
    ) -> list[Result]:
        """On the caller's own thread, for work that is quicker than handing it over."""
        (job := _Job(work, sources, len(sources))).done.set_running_or_notify_cancel()
        self._small.complete([job])
        return list(job.done.result())

    def close(self) -> None:
        """Finish the batches in hand, and drop those that wait."""
        self._small.close()
        self._bulk.close()


class _Lane:
    def __init__(self, threads: int, queue_size: int, watch: Watch | None, niceness: int) -> None:
        self._queue_size, self._watch, self._niceness = queue_size, watch, niceness
        self._jobs: deque[_Job] = deque()
        self._waiting = self._resting = 0
        self._closed = False
        self._changed = threading.Condition(threading.Lock())
        self._threads = [threading.Thread(target=self._run, name="batcher", daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    @property
    def is_idle(self) -> bool:
        return not self._jobs and self._resting == len(self._threads)

    def queue(self, jobs: Sequence[_Job], images: int) -> None:
        with self._changed:
            if self._waiting and self._waiting + images > self._queue_size:
                raise BusyError("The server's queue is full. Try again in a moment.")
            self._jobs.extend(jobs)
            self._waiting += images
            self._changed.notify(len(jobs))

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for job in self._jobs:
                job.done.cancel()
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _run(self) -> None:
        if sys.platform == "linux" and self._niceness:  # Only there does a thread have a priority of its own.
            with suppress(OSError):
                os.nice(self._niceness)
        while jobs := self._take():
            if wanted := [job for job in jobs if job.done.set_running_or_notify_cancel()]:
                self.complete(wanted)
            del jobs, wanted  # Or their uploads would stay until the next batch.

    def _take(self) -> list[_Job]:
        with self._changed:
            self._resting += 1
            self._changed.wait_for(lambda: self._jobs or self._closed)
            self._resting -= 1
            if self._closed:
                return []
            jobs = [first := self._jobs.popleft()]
            count, size = len(first.sources), _bytes(first)
            # No more than its share of what waits, or the other threads would stand idle.
            most = min(first.batch_size, max(count, -(-self._waiting // len(self._threads))))
            while self._jobs and (job := self._jobs[0]).work == first.work:
                if count + len(job.sources) > most or size + _bytes(job) > _most_bytes(first.batch_size):
                    break
                count, size = count + len(job.sources), size + _bytes(job)
                jobs.append(self._jobs.popleft())
            self._waiting -= count
            return jobs

    def complete(self, jobs: list[_Job]) -> None:
        sources, began = [source for job in jobs for source in job.sources], time.perf_counter()
        try:
            results = iter(jobs[0].work(sources))
        except Exception as error:  # The callers are told, and the thread lives on.
            for job in jobs:
                job.done.set_exception(error)
            return
        if self._watch:
            self._watch(began - jobs[0].queued_at, time.perf_counter() - began, len(sources))
        for job in jobs:
            job.done.set_result([next(results) for _ in job.sources])


def collect[Result](futures: Sequence[Future[Sequence[Result]]]) -> list[Result]:
    return [result for future in futures for result in future.result()]


def _bytes(job: _Job) -> int:
    return sum(source.size for source in job.sources)


def _most_bytes(batch_size: int) -> int:
    return max(batch_size, BATCH_SIZE) * _BYTES_PER_IMAGE
