"""Exact search over vectors that pass by in chunks, so that memory does not grow with the gallery."""

import faiss
import numpy as np

from curvelens.models.geometry.kernels import Kernel
from curvelens.serving.galleries.index.exact import METRICS
from curvelens.serving.galleries.storage.rows import Keys, Vectors


class Scan:
    def __init__(self, kernel: Kernel, queries: Vectors, count: int) -> None:
        self._queries, self._count = np.ascontiguousarray(kernel.query(queries)), count
        self._metric = METRICS[kernel.metric]
        self._best = faiss.ResultHeap(len(queries), count, keep_max=kernel.metric == "ip")

    def see(self, ids: Keys, vectors: Vectors) -> None:
        distances, places = faiss.knn(self._queries, vectors, min(self._count, len(ids)), self._metric)
        self._best.add_result(distances, ids[places])

    def best(self) -> Keys:
        """A row of ids for each query, best first and padded with −1."""
        self._best.finalize()
        return np.asarray(self._best.I)
