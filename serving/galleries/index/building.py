"""Building a compressed index in short transactions, while the gallery is written to and searched.

Each step is stored as it ends, so a build that is killed goes on from there.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from sqlalchemy import delete, func, insert, select, update
from sqlalchemy.orm import Session

from curvelens.models.errors import ConflictError
from curvelens.models.geometry.kernels import Kernel
from curvelens.models.progress import ProgressCallback
from curvelens.serving.galleries.index.compressed import (
    TUNED_FOR,
    CompressedIndex,
    Effort,
    list_count,
    train_quantiser,
)
from curvelens.serving.galleries.index.plan import MOST_EXACT, finished_index, needs_new_index
from curvelens.serving.galleries.index.scan import Scan
from curvelens.serving.galleries.storage import rows
from curvelens.serving.galleries.storage.rows import CHUNK, Keys, Vectors, within
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import CodeRow, GalleryRow, IndexRow, ItemRow, VectorRow

_SAMPLES_PER_LIST = 20
_MOST_UNCODED = 5_000
"""A restart compresses the items that have no stored code, so these are kept few."""
_TRIAL_QUERIES = 1_000
_WANTED_RECALL = 0.993
_LONELY_SHARE = 0.08
_LONGEST_SHORTLIST = 1_000
_CODES_SCANNED_PER_RESCORE, _CODES_SCANNED_PER_PROBE = 2_000, 200
"""What reading one vector from the store, and opening one list, cost in time."""


@dataclass(frozen=True)
class Builder:
    """Only one may work on a gallery at a time. `report` may raise, to stop it."""

    database: Database
    gallery: GalleryRow
    kernel: Kernel
    report: ProgressCallback

    def keep_up(self) -> None:
        with self.database.reading() as session:
            finished = finished_index(session, self.gallery)
            uncoded = finished and self._count_after(session, self._last_coded(session, finished.id))
        if needs_new_index(self.gallery, finished):
            self._build()
        elif finished and self.gallery.size < MOST_EXACT // 2:
            with self.database.erasing() as session:
                drop_indexes(session, self._unchanged_gallery(session))
        elif finished and uncoded and uncoded > _MOST_UNCODED:
            self._store_codes(finished.id)

    def _build(self) -> None:
        with self.database.reading() as session:
            begun = select(IndexRow.id).where(IndexRow.gallery_id == self.gallery.id, IndexRow.tuning.is_(None))
            index_id = session.scalar(begun)
        index_id = index_id or self._train()
        self._store_codes(index_id)
        effort, recall = self._tune(index_id)
        with self.database.writing() as session:
            drop_indexes(session, self._unchanged_gallery(session), keep=index_id)
            session.get_one(IndexRow, index_id).tuning = {"effort": list(effort), "recall": recall}

    def _train(self) -> int:
        self.report("Training the index", 0, 1)
        lists = list_count(self.gallery.size)
        quantiser = train_quantiser(self.kernel, self._sample(_SAMPLES_PER_LIST * lists)[1], lists)
        with self.database.writing() as session:
            self._unchanged_gallery(session)
            trained_on = {"size": self.gallery.size, "last_number": self.gallery.last_number}
            session.add(index := IndexRow(gallery_id=self.gallery.id, quantiser=quantiser, **trained_on))
            session.flush()
            return index.id

    def _store_codes(self, index_id: int) -> None:
        with self.database.reading() as session:
            self._unchanged_gallery(session)
            index = CompressedIndex(self.kernel, session.get_one(IndexRow, index_id).quantiser)
            after = self._last_coded(session, index_id)
        for keys, vectors in self._vectors("Compressing", after):
            codes = dict(zip(keys.tolist(), index.encode(vectors), strict=True))
            with self.database.writing() as session:
                self._unchanged_gallery(session)
                left = session.scalars(select(ItemRow.key).where(ItemRow.key.between(min(codes), max(codes))))
                if entries := [{"key": key, "index_id": index_id, "code": codes[key]} for key in left]:
                    session.connection().execute(insert(CodeRow), entries)

    def _tune(self, index_id: int) -> tuple[Effort, float]:
        """The cheapest effort that finds nearly all of exact search's hits, for items of the gallery as queries."""
        own, queries = self._sample(_TRIAL_QUERIES)
        with self.database.reading() as session:
            self._unchanged_gallery(session)
            index = CompressedIndex(self.kernel, session.get_one(IndexRow, index_id).quantiser)
            last = self._last_coded(session, index_id)
            for keys, codes in rows.codes_of(session, self.gallery, index_id):
                index.add_codes(codes, keys)
        scan = Scan(self.kernel, queries, TUNED_FOR + 1)
        for keys, vectors in self._vectors("Measuring recall", 0, last):
            scan.see(keys, vectors)
        truth = np.array([row[row != key][:TUNED_FOR] for key, row in zip(own, scan.best(), strict=True)])
        with self.database.reading() as session:
            left = rows.present_keys(session, truth[:, -1].tolist())
            kept = np.isin(truth[:, -1], list(left))
            queries, truth = queries[kept], truth[kept]
            tenths = self.kernel.scores(
                queries[:, None], rows.read_vectors(session, truth[:, -1].tolist())[:, None]
            ).ravel()
        lonely = tenths < (bound := float(np.quantile(tenths, _LONELY_SHARE)))
        index.effort = self._cheapest_effort(index, queries[~lonely], truth[~lonely])._replace(lonely=bound)
        found = [
            index.shortlist(query[None], TUNED_FOR, None, lonely=alone)[0]
            for query, alone in zip(queries, lonely.tolist(), strict=True)
        ]
        return index.effort, float(np.mean([np.isin(own, hits) for own, hits in zip(truth, found, strict=True)]))

    def _cheapest_effort(self, index: CompressedIndex, queries: Vectors, truth: Keys) -> Effort:
        per_probe = _CODES_SCANNED_PER_PROBE + self.gallery.size / index.list_count
        least_cost, best = math.inf, None
        for probes in np.unique(np.geomspace(2, index.list_count, 48).round().astype(int)).tolist():
            if probes * per_probe > least_cost:
                break
            self.report("Tuning the index", probes, index.list_count)
            index.effort = Effort(probes, _LONGEST_SHORTLIST)
            found = index.shortlist(queries, TUNED_FOR, None)[:, None, :] == truth[:, :, None]
            recalls = found.mean(axis=(0, 1)).cumsum()
            shortlist = max(2 * TUNED_FOR, int(np.searchsorted(recalls, _WANTED_RECALL)) + 1)
            cost = probes * per_probe + shortlist * _CODES_SCANNED_PER_RESCORE
            if shortlist <= _LONGEST_SHORTLIST and cost < least_cost:
                least_cost, best = cost, Effort(probes, shortlist)
        return best or index.effort

    def _sample(self, count: int) -> tuple[Keys, Vectors]:
        with self.database.reading() as session:
            keys = rows.keys_after(session, self._unchanged_gallery(session), 0)
            chosen = np.sort(np.random.default_rng(count).choice(keys, min(count, len(keys)), replace=False))
            vectors = np.empty((len(chosen), self.gallery.dimensions), np.float32)
            for start in range(0, len(chosen), CHUNK):
                vectors[start : start + CHUNK] = rows.read_vectors(session, chosen[start : start + CHUNK].tolist())
        return chosen, vectors

    def _vectors(self, doing: str, after: int, last: int | None = None) -> Iterator[tuple[Keys, Vectors]]:
        """Up to the last item that there was at the start, or a steady stream of new ones would never let it end."""
        last = last or rows.key_of(self.gallery, self.gallery.last_number)
        while after < last:
            self.report(doing, rows.number_of(after), rows.number_of(last))
            with self.database.reading() as session:
                chunks = list(rows.vectors_after(session, self._unchanged_gallery(session), after, CHUNK))
            if not chunks or chunks[0][0][0] > last:
                return
            keys, vectors = chunks[0]
            yield keys[keys <= last], vectors[keys <= last]
            after = int(keys[-1])

    def _last_coded(self, session: Session, index_id: int) -> int:
        codes = select(CodeRow.key).where(within(self.gallery, CodeRow.key), CodeRow.index_id == index_id)
        return session.scalar(codes.order_by(CodeRow.key.desc()).limit(1)) or 0

    def _count_after(self, session: Session, key: int) -> int:
        return session.scalar(select(func.count()).where(within(self.gallery, VectorRow.key, after=key))) or 0

    def _unchanged_gallery(self, session: Session) -> GalleryRow:
        now = session.get(GalleryRow, self.gallery.id)
        if not (now and now.name and now.size and now.model_hash == self.gallery.model_hash):
            raise ConflictError("The gallery was emptied, deleted or given another model while its index was built.")
        return now


def replace_codes(session: Session, gallery: GalleryRow, kernel: Kernel, vectors: Mapping[int, Vectors]) -> None:
    """Compress the new vectors of some items for each index that holds them, which spares building it again."""
    for row in session.scalars(select(IndexRow).where(IndexRow.gallery_id == gallery.id)).all():
        if keys := session.scalars(
            select(CodeRow.key).where(CodeRow.key.in_(vectors), CodeRow.index_id == row.id)
        ).all():
            try:
                codes = CompressedIndex(kernel, row.quantiser).encode(np.array([vectors[key] for key in keys]))
            except RuntimeError, ValueError, AssertionError:  # As FAISS and numpy refuse a damaged index.
                drop_indexes(session, gallery)
                return
            entries = [{"key": key, "index_id": row.id, "code": code} for key, code in zip(keys, codes, strict=True)]
            session.execute(update(CodeRow), entries)


def drop_indexes(session: Session, gallery: GalleryRow, *, keep: int = 0) -> None:
    session.execute(delete(CodeRow).where(within(gallery, CodeRow.key), CodeRow.index_id != keep))
    session.execute(delete(IndexRow).where(IndexRow.gallery_id == gallery.id, IndexRow.id != keep))
    gallery.revision += 1
