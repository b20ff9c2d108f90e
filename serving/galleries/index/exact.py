"""Exact search over vectors held in memory."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from curvelens.models.geometry.kernels import Kernel
from curvelens.serving.galleries.index.columns import Mask, Positions
from curvelens.serving.galleries.storage.rows import Vectors

METRICS = {"l2": faiss.METRIC_L2, "ip": faiss.METRIC_INNER_PRODUCT}
SPARE_HITS = 8
"""float32 can swap near ties, which rescoring puts right."""

_MOST_HITS_ON_GPU = 2_048
_ONE_AT_A_TIME_ON_GPU = threading.Lock()

logger = logging.getLogger(__name__)


def selector(allowed: Mask) -> Any:
    return faiss.IDSelectorBitmap(np.packbits(allowed, bitorder="little"))


@cache
def _gpu() -> Any:
    """Shared by all galleries: each would otherwise take over a gigabyte of scratch memory."""
    return faiss.StandardGpuResources()


class ExactIndex:
    """An item's id here is its position. With a GPU, a copy there takes the searches that it can answer."""

    def __init__(self, kernel: Kernel, dimensions: int, *, use_gpu: bool) -> None:
        self._kernel = kernel
        self._flat = faiss.IndexFlat(dimensions, METRICS[kernel.metric])
        self._on_gpu: Any = None
        if use_gpu:
            with self._trying_the_gpu():
                self._on_gpu = faiss.index_cpu_to_gpu(_gpu(), 0, self._flat) if faiss.get_num_gpus() else None

    def add(self, vectors: Vectors, positions: Positions) -> None:
        """Holes are filled with zeros, so that every item keeps its position."""
        padded = np.zeros((positions[-1] + 1 - self._flat.ntotal, vectors.shape[1]), np.float32)
        padded[positions - self._flat.ntotal] = vectors
        self._flat.add(padded)
        if self._on_gpu:
            with self._trying_the_gpu():
                self._on_gpu.add(padded)

    def shortlist(self, queries: Vectors, k: int, allowed: Mask | None) -> NDArray[np.int64]:
        """A row of positions for each query, padded with −1."""
        queries, count = self._kernel.query(queries), k + SPARE_HITS
        if allowed is not None:  # A GPU index would ignore the selector.
            parameters = faiss.SearchParameters(sel=selector(allowed))
            return np.asarray(self._flat.search(queries, count, params=parameters)[1])
        if self._on_gpu and count <= _MOST_HITS_ON_GPU:
            with self._trying_the_gpu():
                return np.asarray(self._on_gpu.search(queries, count)[1])
        return np.asarray(self._flat.search(queries, count)[1])

    @contextmanager
    def _trying_the_gpu(self) -> Iterator[None]:
        """Gives up the copy on the GPU at its first failure. The index in memory gives the same hits."""
        try:
            with _ONE_AT_A_TIME_ON_GPU:
                yield
        except (RuntimeError, MemoryError) as error:
            self._on_gpu = None
            logger.warning("FAISS cannot use the GPU, so this gallery is searched on the CPU: %s", error)
