"""A gallery as one process holds it in memory, kept in step with the store's log.

A restart, another worker and another machine are all the same case: a cache that is behind, and catches up. Items
keep their positions; a deleted one stays as a hole that no search is allowed to find.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from curvelens.models.geometry.kernels import Kernel
from curvelens.serving.galleries.index import filters
from curvelens.serving.galleries.index.columns import ABSENT, LABEL, Column, Mask, Positions, field_of
from curvelens.serving.galleries.index.compressed import TUNED_FOR, CompressedIndex, Effort
from curvelens.serving.galleries.index.exact import SPARE_HITS, ExactIndex
from curvelens.serving.galleries.index.plan import Plan
from curvelens.serving.galleries.index.scan import Scan
from curvelens.serving.galleries.storage.rows import (
    CHUNK,
    Vectors,
    codes_of,
    in_chunks,
    keys_after,
    read_vectors,
    vectors_after,
    within,
)
from curvelens.serving.store.tables import ChangeRow, GalleryRow, IndexRow, ItemRow

_FEW_ENOUGH_TO_READ = 1_000
_MOST_COLUMNS, _MOST_MASKS = 8, 8
_MOST_HOLES = 0.25


class Nearest(NamedTuple):
    """Best first."""

    positions: Positions
    scores: NDArray[np.float64]


class Cache:
    """Not for two threads at once. Every method takes the session in which `follow` was last called."""

    def __init__(self, kernel: Kernel, *, use_gpu: bool) -> None:
        self.kernel = kernel
        self.damaged_index = 0
        self._use_gpu = use_gpu
        self._clear()

    def _clear(self) -> None:
        self.keys, self.alive = np.zeros(0, np.int64), np.zeros(0, bool)
        self._revision, self._indexed = -1, 0
        self._columns: dict[str, Column] = {}
        self._masks: dict[str, Mask] = {}
        self._plan: Plan | None = None
        self._index: ExactIndex | CompressedIndex | None = None

    def follow(self, session: Session, gallery: GalleryRow) -> None:
        self.gallery = gallery
        if gallery.revision == self._revision:
            return
        if len(self.keys) - gallery.size > _MOST_HOLES * len(self.keys):
            self._clear()
        self._masks.clear()
        if len(self.keys):
            self._apply_changes(session)
        self._take_new_items(session)
        if (plan := Plan.of(session, gallery)) != self._plan:
            self._plan, self._index, self._indexed = plan, None, 0
        self._revision = gallery.revision

    def allowed(self, session: Session, query: Mapping[str, Any]) -> Mask:
        """The items that pass a filter."""
        if not query:
            return self.alive
        if (text := json.dumps(query)) not in self._masks:
            passed = filters.passes(query, lambda name: self.column(session, name), len(self.keys))
            _remember(self._masks, text, passed & self.alive, _MOST_MASKS)
        return self._masks[text]

    def column(self, session: Session, name: str) -> Column:
        if name not in self._columns:
            column = Column(reads_times=name != LABEL)
            self._fill(session, {name: column}, within(self.gallery, ItemRow.key))
            _remember(self._columns, name, column, _MOST_COLUMNS)
        return self._columns[name]

    def vectors(self, session: Session, positions: Positions) -> Vectors:
        return read_vectors(session, self.keys[positions].tolist())

    def nearest(self, session: Session, queries: Vectors, k: int, allowed: Mask) -> list[Nearest]:
        """Always min(k, allowed) items for each query, scored exactly from the store's own vectors."""
        count = self.gallery.size if allowed is self.alive else int(np.count_nonzero(allowed))
        if not (k := min(k, count)):
            return [Nearest(np.zeros(0, np.intp), np.zeros(0))] * len(queries)
        index, selected = self.index(session), None if count == len(self.keys) else allowed

        def best(shortlists: NDArray[np.int64], asked: Vectors, most: int = k) -> list[Nearest]:
            pairs = zip(asked[:, None], shortlists, strict=True)
            return [self.rescored(session, query, shortlist[shortlist >= 0], most) for query, shortlist in pairs]

        if isinstance(index, ExactIndex):
            return best(index.shortlist(queries, k, selected), queries)
        if index is None or count <= max(_FEW_ENOUGH_TO_READ, 4 * k):
            return best(self._scan(session, queries, k, allowed), queries)

        share, most = count / self.gallery.size, max(k, TUNED_FOR)
        found = best(index.shortlist(queries, k, selected, share=share), queries, most)
        for row, query in enumerate(queries[:, None]):
            if len(found[row].scores) < most or found[row].scores[TUNED_FOR - 1] < index.effort.lonely:
                (found[row],) = best(index.shortlist(query, k, selected, share=share, lonely=True), query)
            if len(found[row].scores) < k:  # The lists that were probed held too few.
                (found[row],) = best(self._scan(session, query, k, allowed), query)
        return [Nearest(each.positions[:k], each.scores[:k]) for each in found]

    def rescored(self, session: Session, queries: Vectors, positions: Positions, k: int) -> Nearest:
        """By the mean score over `queries`. Of equals, the older comes first."""
        if not len(positions := np.sort(positions)):
            return Nearest(positions, np.zeros(0))
        scores = self.kernel.scores(queries, self.vectors(session, positions)).mean(axis=0)
        order = np.argsort(-scores, kind="stable")[:k]
        return Nearest(positions[order], scores[order])

    def _apply_changes(self, session: Session) -> None:
        since = (ChangeRow.gallery_id == self.gallery.id) & (ChangeRow.revision > self._revision)
        changed = select(ChangeRow.key).where(since, ChangeRow.key <= int(self.keys[-1]))
        gone = changed.outerjoin(ItemRow, ItemRow.key == ChangeRow.key).where(ItemRow.key.is_(None))
        for (keys,) in in_chunks(session, gone):
            self.alive[self.positions(keys)] = False
        self._fill(session, self._columns, ItemRow.key.in_(changed))

    def _take_new_items(self, session: Session) -> None:
        last = int(self.keys[-1]) if len(self.keys) else 0
        if len(new := keys_after(session, self.gallery, last)):
            self.keys = np.concatenate([self.keys, new])
            self.alive = np.pad(self.alive, (0, len(new)), constant_values=True)
            self._fill(session, self._columns, within(self.gallery, ItemRow.key, after=last))

    def _fill(self, session: Session, columns: Mapping[str, Column], which: ColumnElement[bool]) -> None:
        for name, column in columns.items():
            column.grow(len(self.keys))
            stored = ItemRow.label_key if name == LABEL else ItemRow.facts
            for keys, texts in in_chunks(session, select(ItemRow.key, stored).where(which)):
                if name == LABEL:
                    values = [text or ABSENT for text in texts]
                else:
                    values = [field_of(metadata, name) for metadata in from_json(f"[{','.join(texts)}]")]
                column.put(self.positions(keys), values)

    def index(self, session: Session) -> ExactIndex | CompressedIndex | None:
        """Loaded at the first search, since paging needs none. A large gallery has none until it has been built."""
        if not self._plan or not self._plan.in_memory:
            return None
        if self._index is None and self._plan.index_id != self.damaged_index:
            self._index = self._load_index(session, self._plan)
        if self._index is None:
            return None
        if self._indexed < len(self.keys):
            for keys, vectors in vectors_after(session, self.gallery, int(self.keys[self._indexed]) - 1):
                self._index.add(vectors, self.positions(keys))
            self._indexed = len(self.keys)
        return self._index

    def _load_index(self, session: Session, plan: Plan) -> ExactIndex | CompressedIndex | None:
        """None for one that is damaged or has gaps. Searches are then exact, until upkeep has built another."""
        if plan.index_id is None:
            return ExactIndex(self.kernel, self.gallery.dimensions, use_gpu=self._use_gpu)
        row, coded, end = session.get_one(IndexRow, plan.index_id), 0, 0
        with suppress(RuntimeError, ValueError, AssertionError):  # As FAISS and numpy refuse what is cut short.
            index = CompressedIndex(self.kernel, row.quantiser, Effort(*(row.tuning or {})["effort"]))
            for keys, codes in codes_of(session, self.gallery, row.id):
                index.add_codes(codes, positions := self.positions(keys))
                coded, end = coded + len(keys), int(positions[-1]) + 1
            if coded == np.count_nonzero(self.alive[:end]):
                self._indexed = end
                return index
        self.damaged_index = plan.index_id
        return None

    def _scan(self, session: Session, queries: Vectors, k: int, allowed: Mask) -> NDArray[np.int64]:
        scan, positions = Scan(self.kernel, queries, k + SPARE_HITS), np.flatnonzero(allowed)
        for start in range(0, len(positions), CHUNK):
            scan.see(chunk := positions[start : start + CHUNK], self.vectors(session, chunk))
        return scan.best()

    def positions(self, keys: Any) -> Positions:
        return np.searchsorted(self.keys, np.asarray(keys, np.int64))


def _remember(recent: dict[str, Any], key: str, value: Any, most: int) -> None:
    if len(recent) >= most:
        del recent[next(iter(recent))]
    recent[key] = value
