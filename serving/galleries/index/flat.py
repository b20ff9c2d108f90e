"""Exact search: over a flat index in memory, or over vectors that are streamed from the store."""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import faiss
import numpy as np
from sqlalchemy.orm import Session

from curvelens.models.geometry.kernels import Kernel
from curvelens.serving.galleries.index.columns import Mask, Positions
from curvelens.serving.galleries.index.interface import MOST_EXACT, Index, IndexKind, IndexSource, Plan
from curvelens.serving.galleries.storage.rows import Keys, Vectors, finished_index
from curvelens.serving.store.tables import GalleryRow

SPARE_HITS = 8  # float32 can swap near ties, so this many more than k are rescored in float64. A judgement.
_METRICS = {"l2": faiss.METRIC_L2, "ip": faiss.METRIC_INNER_PRODUCT}
_MOST_HITS_ON_GPU = 2_048  # FAISS's own limit.
_ONE_AT_A_TIME_ON_GPU = threading.Lock()

logger = logging.getLogger(__name__)


class Flat(IndexKind):
    """Serves small galleries, and large ones whose compressed index turned out to have too low a recall."""

    exact = True

    def plan(self, session: Session, gallery: GalleryRow) -> Plan | None:
        return Plan(self) if gallery.size <= 2 * MOST_EXACT or finished_index(session, gallery) else None

    def load(self, source: IndexSource, plan: Plan) -> tuple[Index, int]:
        return FlatIndex(source.kernel, source.gallery.dimensions, use_gpu=source.use_gpu), 0


class FlatIndex(Index):
    """Holds every vector in memory. With a GPU, a copy there answers the unfiltered searches."""

    def __init__(self, kernel: Kernel, dimensions: int, *, use_gpu: bool) -> None:
        self._kernel, self.nbytes = kernel, 0
        self._flat = faiss.IndexFlat(dimensions, _METRICS[kernel.metric])
        self._on_gpu: Any = None
        if use_gpu:
            with self._trying_the_gpu():
                self._on_gpu = faiss.index_cpu_to_gpu(_gpu(), 0, self._flat) if faiss.get_num_gpus() else None

    def add(self, vectors: Vectors, positions: Positions) -> None:
        """Skipped positions are filled with zeros, because a flat index's ids are its row numbers."""
        padded = np.zeros((positions[-1] + 1 - self._flat.ntotal, vectors.shape[1]), np.float32)
        padded[positions - self._flat.ntotal] = vectors
        self._flat.add(padded)
        self.nbytes += padded.nbytes
        if self._on_gpu:
            with self._trying_the_gpu():
                self._on_gpu.add(padded)

    def search(self, queries: Vectors, k: int, allowed: Mask | None, share: float = 1, wide: bool = False) -> Positions:
        queries, count = self._kernel.query(queries), k + SPARE_HITS
        if allowed is not None:  # A GPU index would ignore the selector.
            parameters = faiss.SearchParameters(sel=selector(allowed))
            return np.asarray(self._flat.search(queries, count, params=parameters)[1])
        if (on_gpu := self._on_gpu) and count <= _MOST_HITS_ON_GPU:
            with self._trying_the_gpu():
                return np.asarray(on_gpu.search(queries, count)[1])
        return np.asarray(self._flat.search(queries, count)[1])

    @contextmanager
    def _trying_the_gpu(self) -> Iterator[None]:
        """Drop the copy on the GPU at its first failure. The index in memory gives the same hits."""
        try:
            with _ONE_AT_A_TIME_ON_GPU:
                yield
        except (RuntimeError, MemoryError) as error:
            self._on_gpu = None
            logger.warning("FAISS cannot use the GPU, so this gallery is searched on the CPU: %s", error)


def scan(kernel: Kernel, queries: Vectors, count: int, chunks: Iterable[tuple[Keys, Vectors]]) -> Keys:
    """Return each query's `count` nearest keys, best first and padded with −1, with one chunk in memory at a time."""
    queries = np.ascontiguousarray(kernel.query(queries))
    best = faiss.ResultHeap(len(queries), count, keep_max=kernel.metric == "ip")
    for keys, vectors in chunks:
        distances, places = faiss.knn(queries, vectors, min(count, len(keys)), _METRICS[kernel.metric])
        best.add_result(distances, keys[places])
    best.finalize()
    return np.asarray(best.I)


def selector(allowed: Mask) -> Any:
    return faiss.IDSelectorBitmap(np.packbits(allowed, bitorder="little"))


@cache
def _gpu() -> Any:
    """All galleries share these resources, since each would otherwise take over a gigabyte of scratch memory."""
    return faiss.StandardGpuResources()
