"""When an IVF-PQ index is used, loaded and built again."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from curvelens.models.geometry.kernels import Kernel
from curvelens.models.progress import ProgressCallback
from curvelens.serving.galleries.index.interface import MOST_EXACT, Index, IndexKind, IndexSource, Plan
from curvelens.serving.galleries.index.ivfpq.building import Builder, last_coded
from curvelens.serving.galleries.index.ivfpq.lists import IvfPqIndex, SearchParams
from curvelens.serving.galleries.storage.rows import Vectors, codes_of, finished_index, number_of, still_there
from curvelens.serving.galleries.storage.writes import drop_indexes
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import CodeRow, GalleryRow, IndexRow

_LEAST_RECALL = 0.99  # What docs/galleries.md promises. Below it, search stays exact.
_MOST_UNCODED = 5_000  # Each load encodes the items that have no stored code, so they are kept few. A judgement.
_DAMAGE = (RuntimeError, ValueError, AssertionError)  # What FAISS and numpy raise for an index that is cut short.


class IvfPq(IndexKind):
    exact = False

    def plan(self, session: Session, gallery: GalleryRow) -> Plan | None:
        if (row := finished_index(session, gallery)) and row.tuning and row.tuning["recall"] >= _LEAST_RECALL:
            return Plan(self, row.id, row.tuning["recall"])
        return None

    def load(self, source: IndexSource, plan: Plan) -> tuple[Index, int] | None:
        row, coded, end = source.session.get_one(IndexRow, plan.stored_id), 0, 0
        with suppress(*_DAMAGE):
            index = IvfPqIndex(source.kernel, row.quantiser, SearchParams(*(row.tuning or {})["effort"]))
            for keys, codes in codes_of(source.session, source.gallery, row.id):
                index.add_codes(codes, positions := np.searchsorted(source.keys, keys))
                coded, end = coded + len(keys), int(positions[-1]) + 1
            if coded == np.count_nonzero(source.alive[:end]):
                return index, end
        return None

    def needs_build(self, session: Session, gallery: GalleryRow) -> bool:
        """Recall was measured on the items of that time, so an index lasts until as many again have been added."""
        if gallery.size <= MOST_EXACT:
            return False
        return not (row := finished_index(session, gallery)) or gallery.last_number - row.last_number > row.size

    def maintain(self, database: Database, gallery: GalleryRow, kernel: Kernel, report: ProgressCallback) -> None:
        with database.reading() as session:
            row, needs_build = finished_index(session, gallery), self.needs_build(session, gallery)
            uncoded = gallery.last_number - number_of(last_coded(session, gallery, row.id)) if row else 0
        if needs_build:
            Builder(database, gallery, kernel, report).build()
        elif row and gallery.size < MOST_EXACT // 2:
            with database.erasing() as session:
                drop_indexes(session, still_there(session, gallery))
        elif row and uncoded > _MOST_UNCODED:
            Builder(database, gallery, kernel, report).store_codes(row.id)

    def replace(self, session: Session, gallery: GalleryRow, kernel: Kernel, vectors: Mapping[int, Vectors]) -> None:
        for row in session.scalars(select(IndexRow).where(IndexRow.gallery_id == gallery.id)).all():
            coded = select(CodeRow.key).where(CodeRow.key.in_(vectors), CodeRow.index_id == row.id)
            if not (keys := session.scalars(coded).all()):
                continue
            try:
                codes = IvfPqIndex(kernel, row.quantiser).encode(np.array([vectors[key] for key in keys]))
            except _DAMAGE:
                drop_indexes(session, gallery)
                return
            entries = [{"key": key, "index_id": row.id, "code": code} for key, code in zip(keys, codes, strict=True)]
            session.execute(update(CodeRow), entries)
