"""Which kind of index a gallery is searched with, and when it needs a new one."""

from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from curvelens.serving.galleries.results import IndexStatus
from curvelens.serving.store.tables import GalleryRow, IndexRow

MOST_EXACT = 50_000
LEAST_RECALL = 0.99


class Plan(NamedTuple):
    """With no `index_id` the search is exact: in memory, or straight from the store while an index is awaited."""

    index_id: int | None
    in_memory: bool

    @classmethod
    def of(cls, session: Session, gallery: GalleryRow) -> Plan:
        index = finished_index(session, gallery)
        if index and _recall(index) >= LEAST_RECALL:
            return cls(index.id, True)
        return cls(None, index is not None or gallery.size <= 2 * MOST_EXACT)


def finished_index(session: Session, gallery: GalleryRow) -> IndexRow | None:
    finished = select(IndexRow).where(IndexRow.gallery_id == gallery.id, IndexRow.tuning.is_not(None))
    return session.scalar(finished.order_by(IndexRow.id.desc()).limit(1))


def needs_new_index(gallery: GalleryRow, index: IndexRow | None) -> bool:
    """A recall holds for the items that it was measured on, so an index lasts until as many again have come."""
    return gallery.size > MOST_EXACT and (index is None or gallery.last_number - index.last_number > index.size)


def index_status(session: Session, gallery: GalleryRow) -> IndexStatus:
    index = finished_index(session, gallery)
    building = needs_new_index(gallery, index)
    if index and _recall(index) >= LEAST_RECALL:
        return IndexStatus(kind="compressed", recall=_recall(index), building=building)
    return IndexStatus(kind="exact", recall=1.0, building=building)


def _recall(index: IndexRow) -> float:
    return float((index.tuning or {})["recall"])
