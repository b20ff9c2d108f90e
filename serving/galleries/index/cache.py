"""A gallery as one process holds it in memory, synchronised with the store's change log.

A restart, another worker and another machine are all the same case: a cache that is behind, and catches up.
"""

import threading
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np
from pydantic_core import from_json
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from curvelens.models.errors import NotFoundError
from curvelens.serving.galleries.index.columns import ABSENT, LABEL, Column, Mask, field_of
from curvelens.serving.galleries.index.filters import EVERYTHING, Condition, evaluate
from curvelens.serving.galleries.index.kinds import choose_plan
from curvelens.serving.galleries.index.sharing import SharedIndex
from curvelens.serving.galleries.storage.rows import current_gallery, in_chunks, keys_after, within
from curvelens.serving.store.tables import ChangeRow, GalleryRow, ItemRow

_MOST_COLUMNS, _MOST_MASKS = 8, 8  # Judgements, like the next. They change the speed, and never an answer.
_MOST_DELETED = 0.25  # Past this share of deleted items, the gallery is loaded afresh.
_ORIGIN_OF_VECTORS = attrgetter("id", "model_hash", "decoder_version")


@dataclass
class Memo:
    """A value that is computed from a gallery, and the revision that it was computed at."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    revision: int = -1
    value: Any = None


class Contents:
    """A gallery's items at one revision. It never changes, except that columns and masks are loaded as needed.

    An item's position is the place of its key in `keys`. A deleted item keeps its position, and is no longer `alive`.
    """

    def __init__(self, gallery: GalleryRow) -> None:
        self.gallery, self.keys, self.alive = gallery, np.zeros(0, np.int64), np.zeros(0, bool)
        self.index: SharedIndex | None = None
        self._columns: dict[str, Column] = {}
        self._masks: dict[Condition, Mask] = {}
        self._loading = threading.Lock()

    @property
    def nbytes(self) -> int:
        parts = [self.keys, self.alive, self.index and self.index.index, *self._columns.values(), *self._masks.values()]
        return sum(getattr(part, "nbytes", 0) for part in parts)

    def synced(self, session: Session, gallery: GalleryRow) -> Contents:
        """Return the contents at a later revision, by applying the change log and the new items to a copy."""
        if len(self.keys) - gallery.size > _MOST_DELETED * len(self.keys):
            return Contents(gallery).synced(session, gallery)
        later, last = Contents(gallery), int(self.keys[-1]) if len(self.keys) else 0
        later.keys = np.concatenate([self.keys, new := keys_after(session, gallery, last)])
        later.alive = np.pad(self.alive, (0, len(new)), constant_values=True)
        since = (ChangeRow.gallery_id == gallery.id) & (ChangeRow.revision > self.gallery.revision)
        changed = select(ChangeRow.key).where(since, ChangeRow.key <= last)
        deleted = changed.outerjoin(ItemRow, ItemRow.key == ChangeRow.key).where(ItemRow.key.is_(None))
        for (keys,) in in_chunks(session, deleted):
            later.alive[np.searchsorted(later.keys, keys)] = False
        with self._loading:  # Waits for a column that is being loaded, or the later revision would load it again.
            later._columns = {name: column.extended(len(later.keys)) for name, column in self._columns.items()}
        for name, column in later._columns.items():
            later._fill(session, name, column, ItemRow.key.in_(changed))
            if len(new):
                later._fill(session, name, column, within(gallery, ItemRow.key, after=last))
        if plan := choose_plan(session, gallery):
            later.index = self.index if self.index and self.index.plan == plan else SharedIndex(plan)
        return later

    def passing(self, session: Session, condition: Condition) -> Mask:
        if condition is EVERYTHING:
            return self.alive
        if (mask := self._masks.get(condition)) is None:
            mask = evaluate(condition, lambda name: self.column(session, name), len(self.keys)) & self.alive
            self._masks = _with_newest(self._masks, condition, mask, _MOST_MASKS)
        return mask

    def column(self, session: Session, name: str) -> Column:
        if column := self._columns.get(name):
            return column
        with self._loading:
            if not (column := self._columns.get(name)):
                column = Column(len(self.keys), reads_times=name != LABEL)
                self._fill(session, name, column, within(self.gallery, ItemRow.key))
                self._columns = _with_newest(self._columns, name, column, _MOST_COLUMNS)
            return column

    def _fill(self, session: Session, name: str, column: Column, which: ColumnElement[bool]) -> None:
        stored = ItemRow.label_key if name == LABEL else ItemRow.facts
        for keys, texts in in_chunks(session, select(ItemRow.key, stored).where(which)):
            if name == LABEL:
                values = [text or ABSENT for text in texts]
            else:
                values = [field_of(metadata, name) for metadata in from_json(f"[{','.join(texts)}]")]
            column.put(np.searchsorted(self.keys, keys), values)


class Cache:
    """Holds a gallery's latest contents, and the memos that last until its vectors are replaced."""

    def __init__(self) -> None:
        self.latest: Contents | None = None
        self._memos: dict[object, Memo] = {}
        self._syncing = threading.Lock()

    @property
    def nbytes(self) -> int:
        return sum(getattr(part, "nbytes", 0) for part in [self.latest, *(m.value for m in list(self._memos.values()))])

    def sync(self, session: Session, name: str) -> tuple[Contents, dict[object, Memo]]:
        """Return the gallery as a new transaction sees it. Its first read is made here, so it is never behind."""
        with self._syncing:
            latest = self.latest
            try:
                gallery = current_gallery(session, name, latest.gallery if latest else None)
            except NotFoundError:
                self.latest = None
                raise
            if not latest or gallery is not latest.gallery:
                session.expunge(gallery)  # A rollback would otherwise blank its attributes.
                if not latest or _ORIGIN_OF_VECTORS(latest.gallery) != _ORIGIN_OF_VECTORS(gallery):
                    latest, self.latest, self._memos = Contents(gallery), None, {}
                latest = self.latest = latest.synced(session, gallery)
            return latest, self._memos


def _with_newest[Key, Value](entries: dict[Key, Value], key: Key, value: Value, most: int) -> dict[Key, Value]:
    """Return a new dictionary of the `most` newest entries, so that other threads can go on reading the old one."""
    return dict([*entries.items(), (key, value)][-most:])
