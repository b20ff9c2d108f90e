"""Building an IVF-PQ index in short transactions, while the gallery is written to and searched.

Each step is stored as it ends, so a build that is killed resumes there. The constants are judgements, whose result
`benchmarks.million` measures.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from curvelens.models.errors import ConflictError
from curvelens.models.geometry.kernels import Kernel
from curvelens.models.progress import ProgressCallback
from curvelens.serving.galleries.index.flat import scan
from curvelens.serving.galleries.index.ivfpq.lists import TUNED_K, IvfPqIndex, SearchParams, train_quantiser
from curvelens.serving.galleries.storage import rows
from curvelens.serving.galleries.storage.rows import CHUNK, Keys, Vectors, within
from curvelens.serving.galleries.storage.writes import drop_indexes
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import CodeRow, GalleryRow, IndexRow, ItemRow

_SAMPLES_PER_LIST, _TRIAL_QUERIES = 20, 1_000
_TARGET_RECALL = 0.993  # A margin above the 0.99 that an index needs to be used.
_OUTLIER_SHARE = 0.08  # The share of trial queries, those with the farthest tenth hit, that get a wide search.
_MOST_RERANKED = 1_000
_RESCORE_COST, _PROBE_COST = 2_000, 200  # The time to read one stored vector, and to open one list, in codes scanned.


@dataclass(frozen=True)
class Builder:
    """Trains an index, encodes the items and tunes the search parameters. `report` may raise, to stop it."""

    database: Database
    gallery: GalleryRow
    kernel: Kernel
    report: ProgressCallback

    def build(self) -> None:
        with self.database.reading() as session:
            begun = select(IndexRow.id).where(IndexRow.gallery_id == self.gallery.id, IndexRow.tuning.is_(None))
            index_id = session.scalar(begun)
        index_id = index_id or self._train()
        self.store_codes(index_id)
        params, recall = self._tune(index_id)
        with self.database.writing() as session:
            drop_indexes(session, self._unchanged_gallery(session), keep=index_id)
            session.get_one(IndexRow, index_id).tuning = {"effort": list(params), "recall": recall}

    def store_codes(self, index_id: int) -> None:
        """Encode the items that follow the last one with a stored code."""
        with self.database.reading() as session:
            index, after = self._open(session, index_id)
        for keys, vectors in self._vectors("Compressing", after):
            codes = dict(zip(keys.tolist(), index.encode(vectors), strict=True))
            with self.database.writing() as session:
                self._unchanged_gallery(session)
                left = session.scalars(select(ItemRow.key).where(ItemRow.key.between(min(codes), max(codes))))
                if entries := [{"key": key, "index_id": index_id, "code": codes[key]} for key in left]:
                    session.connection().execute(insert(CodeRow), entries)

    def _train(self) -> int:
        self.report("Training the index", 0, 1)
        lists = int(2 ** round(math.log2(4 * math.sqrt(self.gallery.size))))
        quantiser = train_quantiser(self.kernel, self._sample(_SAMPLES_PER_LIST * lists)[1], lists)
        with self.database.writing() as session:
            self._unchanged_gallery(session)
            trained_on = {"size": self.gallery.size, "last_number": self.gallery.last_number}
            session.add(index := IndexRow(gallery_id=self.gallery.id, quantiser=quantiser, **trained_on))
            session.flush()
            return index.id

    def _tune(self, index_id: int) -> tuple[SearchParams, float]:
        """Choose the search parameters and measure their recall against exact search, with items as the queries."""
        own, queries = self._sample(_TRIAL_QUERIES)
        with self.database.reading() as session:
            index, last = self._open(session, index_id)
            for keys, codes in rows.codes_of(session, self.gallery, index_id):
                index.add_codes(codes, keys)
        nearest = scan(self.kernel, queries, TUNED_K + 1, self._vectors("Measuring recall", 0, last))
        truth = np.array([row[row != key][:TUNED_K] for key, row in zip(own, nearest, strict=True)])
        with self.database.reading() as session:
            kept = np.isin(truth[:, -1], list(rows.present_keys(session, truth[:, -1].tolist())))
            queries, truth = queries[kept], truth[kept]
            tenth_hits = rows.read_vectors(session, truth[:, -1].tolist())
        scores = self.kernel.scores(queries[:, None], tenth_hits[:, None]).ravel()
        outliers = scores < (bound := float(np.quantile(scores, _OUTLIER_SHARE)))
        index.params = self._cheapest(index, queries[~outliers], truth[~outliers])._replace(outlier_score=bound)
        trials = zip(queries[:, None], truth, outliers.tolist(), strict=True)
        found = [np.isin(best, index.search(query, TUNED_K, None, wide=wide)) for query, best, wide in trials]
        return index.params, float(np.mean(found))

    def _cheapest(self, index: IvfPqIndex, queries: Vectors, truth: Keys) -> SearchParams:
        """Try rising values of nprobe, each with the least rerank_k that reaches the target recall."""
        per_probe = _PROBE_COST + self.gallery.size / index.nlist
        least_cost, best = math.inf, None
        for nprobe in np.unique(np.geomspace(2, index.nlist, 48).round().astype(int)).tolist():
            if nprobe * per_probe > least_cost:
                break
            self.report("Tuning the index", nprobe, index.nlist)
            index.params = SearchParams(nprobe, _MOST_RERANKED)
            recalls = (index.search(queries, TUNED_K, None)[:, None] == truth[:, :, None]).mean(axis=(0, 1)).cumsum()
            rerank_k = max(2 * TUNED_K, int(np.searchsorted(recalls, _TARGET_RECALL)) + 1)
            if rerank_k <= _MOST_RERANKED and (cost := nprobe * per_probe + rerank_k * _RESCORE_COST) < least_cost:
                least_cost, best = cost, SearchParams(nprobe, rerank_k)
        return best or index.params

    def _open(self, session: Session, index_id: int) -> tuple[IvfPqIndex, int]:
        last = last_coded(session, self._unchanged_gallery(session), index_id)
        return IvfPqIndex(self.kernel, session.get_one(IndexRow, index_id).quantiser), last

    def _sample(self, count: int) -> tuple[Keys, Vectors]:
        with self.database.reading() as session:
            keys = rows.keys_after(session, self._unchanged_gallery(session), 0)
            chosen = np.sort(np.random.default_rng(count).choice(keys, min(count, len(keys)), replace=False))
            vectors = np.empty((len(chosen), self.gallery.dimensions), np.float32)
            for start in range(0, len(chosen), CHUNK):
                vectors[start : start + CHUNK] = rows.read_vectors(session, chosen[start : start + CHUNK].tolist())
        return chosen, vectors

    def _vectors(self, doing: str, after: int, last: int | None = None) -> Iterator[tuple[Keys, Vectors]]:
        """Stream vectors up to the last item that existed at the start, so that new items cannot keep it going."""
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

    def _unchanged_gallery(self, session: Session) -> GalleryRow:
        now = session.get(GalleryRow, self.gallery.id)
        if not (now and now.name and now.size and now.model_hash == self.gallery.model_hash):
            raise ConflictError("The gallery was emptied, deleted or given another model while its index was built.")
        return now


def last_coded(session: Session, gallery: GalleryRow, index_id: int) -> int:
    codes = select(CodeRow.key).where(within(gallery, CodeRow.key), CodeRow.index_id == index_id)
    return session.scalar(codes.order_by(CodeRow.key.desc()).limit(1)) or 0
