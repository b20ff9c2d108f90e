"""The one interface through which galleries are searched."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from sqlalchemy.orm import Session

from curvelens.serving.galleries.index.cache import Contents, Memo
from curvelens.serving.galleries.index.columns import LABEL, Column, LabelIds, Mask
from curvelens.serving.galleries.index.filters import EVERYTHING, Condition
from curvelens.serving.galleries.index.flat import SPARE_HITS, scan
from curvelens.serving.galleries.index.interface import Index, IndexSource
from curvelens.serving.galleries.index.kinds import use_threads
from curvelens.serving.galleries.results import Item
from curvelens.serving.galleries.storage.rows import CHUNK, Keys, Vectors, read_fields, read_vectors
from curvelens.serving.inference.engine import Engine
from curvelens.serving.inference.model import Model

_MOST_SCANNED = 1_000  # If a filter passes no more, they are scanned, and no approximate index is used. A judgement.
_MOST_QUERIES_ON_ONE_THREAD = 8  # A judgement of when starting more threads pays.


class Neighbours(NamedTuple):
    """The keys of the items that a search found, and their exact scores, best first."""

    keys: Keys
    scores: NDArray[np.float64]


class Snapshot:
    """A gallery at one revision, within one read-only transaction. Any number can be open at once.

    Items are named by their keys. `redecoded` holds vectors that supersede the stored ones, as `redecoding` explains.
    """

    def __init__(
        self, session: Session, contents: Contents, memos: dict[object, Memo], model: Model, engine: Engine
    ) -> None:
        self.session, self.gallery, self.model, self.kernel = session, contents.gallery, model, model.kernel
        self.redecoded: Mapping[int, Vectors] = {}
        self.needs_maintenance = False
        self._contents, self._memos, self._engine = contents, memos, engine

    def search(
        self,
        queries: Vectors,
        k: int,
        where: Condition = EVERYTHING,
        *,
        without: Sequence[int] = (),
        without_labels: Sequence[int] = (),
    ) -> list[Neighbours]:
        """Find each query's k nearest items, or all if fewer pass. An index proposes them, and they are rescored.

        `without` leaves out keys, and `without_labels` leaves out the items with those ids from `labels`.
        """
        allowed = self._contents.passing(self.session, where)
        if without or without_labels:
            allowed = allowed & ~self._labels.has_code(without_labels) if without_labels else allowed.copy()
            allowed[np.searchsorted(self._contents.keys, without)] = False
        count = self.gallery.size if allowed is self._contents.alive else int(np.count_nonzero(allowed))
        if not (k := min(k, count)):
            return [Neighbours(np.zeros(0, np.int64), np.zeros(0))] * len(queries)
        use_threads(self._engine.threads if len(queries) > _MOST_QUERIES_ON_ONE_THREAD else 1)
        return [Neighbours(keys[:k], scores[:k]) for keys, scores in self._candidates(queries, k, allowed, count)]

    def rescore(self, queries: Vectors, keys: Keys) -> Neighbours:
        """Rank items by the kernel's exact value, averaged over `queries`. Of equals, the older comes first."""
        if not len(keys := np.sort(keys)):
            return Neighbours(keys, np.zeros(0))
        scores = self.kernel.scores(queries, self.vectors(keys)).mean(axis=0)
        order = np.argsort(-scores, kind="stable")
        return Neighbours(keys[order], scores[order])

    def keys(self, where: Condition = EVERYTHING) -> Keys:
        """Return the keys of the items that pass, in the order of adding."""
        return self._contents.keys[self._contents.passing(self.session, where)]

    def vectors(self, keys: Keys) -> Vectors:
        stored = read_vectors(self.session, listed := keys.tolist())
        return np.array(list(map(self.redecoded.get, listed, stored, strict=True))) if self.redecoded else stored

    def labels(self, keys: Keys) -> LabelIds:
        """Return an id for each item's label, or −1 if it has none. The ids hold within this snapshot."""
        return self._labels.codes(np.searchsorted(self._contents.keys, keys))

    def items(self, keys: Keys) -> list[Item]:
        return [Item(**fields) for fields in read_fields(self.session, self.gallery, keys.tolist())]

    def values(self, field: str, most: int) -> list[Any]:
        """List the distinct values of a field of the metadata."""
        return self._contents.column(self.session, field).distinct(self._contents.alive, most)

    def derived[Value](self, compute: Callable[[Snapshot, Value | None], Value]) -> Value:
        """Return `compute(self, its previous value)`, which runs once a revision, however many threads ask."""
        memo = self._memos.get(compute) or self._memos.setdefault(compute, Memo())
        with memo.lock:
            if memo.revision != self.gallery.revision:
                memo.value, memo.revision = compute(self, memo.value), self.gallery.revision
            return cast(Value, memo.value)

    def load_index(self) -> Index | None:
        """Return the index with every item in it, or None if there is none yet, or it is damaged or out of date."""
        if self.redecoded or not (shared := self._contents.index):
            return None
        keys, alive, use_gpu = self._contents.keys, self._contents.alive, self._engine.device == "cuda"
        index = shared.sync(IndexSource(self.session, self.gallery, self.kernel, keys, alive, use_gpu))
        self.needs_maintenance |= shared.is_damaged
        return index

    @cached_property
    def _labels(self) -> Column:
        return self._contents.column(self.session, LABEL)

    def _candidates(self, queries: Vectors, k: int, allowed: Mask, count: int) -> list[Neighbours]:
        shared, index = self._contents.index, self.load_index()
        if not shared or not index or (not shared.plan.kind.exact and count <= max(_MOST_SCANNED, 4 * k)):
            return self._scan(queries, k, allowed)

        def from_index(asked: Vectors, wide: bool) -> list[Neighbours]:
            rows = zip(asked, shared.search(asked, k, allowed, count, count / self.gallery.size, wide), strict=True)
            return [self.rescore(query[None], self._contents.keys[row[row >= 0]]) for query, row in rows]

        found = from_index(queries, wide=False)
        for row, query in enumerate(queries[:, None]):
            if index.needs_wide_search(found[row].scores, k):
                (found[row],) = from_index(query, wide=True)
            if len(found[row].keys) < k:
                (found[row],) = self._scan(query, k, allowed)
        return found

    def _scan(self, queries: Vectors, k: int, allowed: Mask) -> list[Neighbours]:
        keys = self._contents.keys[allowed]
        chunks = ((some, self.vectors(some)) for some in np.split(keys, range(CHUNK, len(keys), CHUNK)))
        rows = zip(queries, scan(self.kernel, queries, k + SPARE_HITS, chunks), strict=True)
        return [self.rescore(query[None], row[row >= 0]) for query, row in rows]
