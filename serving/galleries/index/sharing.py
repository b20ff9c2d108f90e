"""One loaded index, shared by concurrent searches that may see different revisions of its gallery."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from curvelens.serving.galleries.index.columns import Mask, Positions
from curvelens.serving.galleries.index.interface import Index, IndexSource, Plan
from curvelens.serving.galleries.storage.rows import Vectors, vectors_after


class SharedIndex:
    """The index only grows. Each search masks out what its own revision does not have."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.is_damaged, self._covered = plan, False, 0
        self.index: Index | None = None
        self._lock = _ReadWriteLock()

    def sync(self, source: IndexSource) -> Index | None:
        """Load the index if need be, and add the items of `source` that it lacks. Return None if it is damaged."""
        if ((index := self.index) and self._covered >= len(source.keys)) or self.is_damaged:
            return index
        with self._lock.writing():
            index, self.index = self.index, None  # An addition that fails must not leave half of itself behind.
            if not index and not self.is_damaged:
                index, self._covered = self.plan.kind.load(source, self.plan) or (None, 0)
            if index and self._covered < len(source.keys):
                for keys, vectors in vectors_after(source.session, source.gallery, int(source.keys[self._covered]) - 1):
                    index.add(vectors, np.searchsorted(source.keys, keys))
                self._covered = len(source.keys)
            self.index, self.is_damaged = index, index is None
            return index

    def search(self, queries: Vectors, k: int, allowed: Mask, count: int, share: float, wide: bool) -> Positions:
        """Search among the `count` positions that are allowed."""
        with self._lock.reading():
            if not self.index or self._covered < len(allowed):  # Another thread's addition has failed.
                return np.full((len(queries), 1), -1)
            if newer := self._covered - len(allowed):
                allowed = np.pad(allowed, (0, newer))
            return self.index.search(queries, k, None if count == len(allowed) else allowed, share, wide)


class _ReadWriteLock:
    """FAISS crashes if it is added to during a search. A waiting writer holds back new readers, so it never starves."""

    def __init__(self) -> None:
        self._entrance, self._changed, self._readers = threading.Lock(), threading.Condition(), 0

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._entrance, self._changed:
            self._readers += 1
        try:
            yield
        finally:
            with self._changed:
                self._readers -= 1
                self._changed.notify()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._entrance, self._changed:
            self._changed.wait_for(lambda: not self._readers)
            yield
