"""Inverted lists of 4-bit product codes, which FAISS scans with SIMD (IVF-PQ fast scan).

They rank the kernel's points by L2, whatever the kernel. Rescoring restores the kernel's order, and the measured
recall says whether that is enough. The constants are judgements, whose result `benchmarks.million` measures.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import faiss
import numpy as np
from numpy.typing import NDArray

from curvelens.models.geometry.arrays import TINY
from curvelens.models.geometry.kernels import Kernel
from curvelens.serving.galleries.index.columns import Mask, Positions
from curvelens.serving.galleries.index.flat import selector
from curvelens.serving.galleries.index.interface import Index
from curvelens.serving.galleries.storage.rows import Vectors

TUNED_K = 10  # Recall is tuned and measured at a search's default k.
_FEWEST_DIMENSIONS, _MOST_SUBQUANTISERS, _DIMENSION_STEP = 128, 256, 32
_PCA_SAMPLE, _NEIGHBOUR_SAMPLE = 10_000, 2_000
_KEPT_SHARE = 0.7  # PCA keeps the axes that carry this share of the squared distance between nearest neighbours.
_RESIDUAL_BELOW = 0.1  # Residuals are coded if neighbours are this much closer than random pairs, in squared distance.
_WIDE_FACTOR = 6  # A wide search multiplies both nprobe and rerank_k by this.


class SearchParams(NamedTuple):
    """Probe `nprobe` lists and rescore `rerank_k` hits. Search widely if the tenth scores below `outlier_score`."""

    nprobe: int
    rerank_k: int
    outlier_score: float = -math.inf


def train_quantiser(kernel: Kernel, sample: Vectors, lists: int) -> bytes:
    """Train an empty index. Its PCA keeps the axes on which near neighbours differ, to preserve their order."""
    points = np.ascontiguousarray(kernel.restore(sample))
    some = points[:: -(-len(points) // _NEIGHBOUR_SAMPLE)]
    gaps = some - points[faiss.knn(some, points, 2)[1][:, 1]]
    variances, axes = np.linalg.eigh(np.cov(some, rowvar=False))
    shares = np.cumsum(np.mean((gaps @ axes[:, ::-1]) ** 2, axis=0) + TINY)
    needed = max(int(np.searchsorted(shares / shares[-1], _KEPT_SHARE)) + 1, min(_FEWEST_DIMENSIONS, len(shares)))
    kept = _DIMENSION_STEP * math.ceil(needed / _DIMENSION_STEP)
    width = next(each for each in range(1, kept) if kept % (2 * each) == 0 and kept // each <= _MOST_SUBQUANTISERS)
    # Both end in a random rotation, which spreads the variance evenly over the subquantisers.
    rotation = f"PCAR{kept}" if kept <= len(shares) else f"Pad{kept},RR{kept}"
    index = faiss.index_factory(len(shares), f"{rotation},IVF{lists},PQ{kept // width}x4np")
    inverted = faiss.downcast_index(index.index)
    inverted.by_residual = bool(shares[-1] < _RESIDUAL_BELOW * 2 * variances.sum())  # It halves the speed.
    inverted.cp.min_points_per_centroid, inverted.pq.cp.niter = 1, 10
    index.chain.at(0).train(points[:: -(-len(points) // _PCA_SAMPLE)].copy())  # FAISS would copy all the points.
    index.train(points)
    return bytes(faiss.serialize_index(index))


class IvfPqIndex(Index):
    def __init__(self, kernel: Kernel, quantiser: bytes, params: SearchParams | None = None) -> None:
        self._kernel, self.nbytes = kernel, len(quantiser)
        self._whole = faiss.deserialize_index(np.frombuffer(quantiser, np.uint8), faiss.IO_FLAG_SKIP_PRECOMPUTE_TABLE)
        self._coder = faiss.downcast_index(self._whole.index)
        self._lists = faiss.IndexIVFPQFastScan(self._coder)
        self.nlist = int(self._lists.nlist)
        self.params = params or SearchParams(self.nlist, TUNED_K)

    def encode(self, vectors: Vectors) -> list[bytes]:
        return [code.tobytes() for code in self._coder.sa_encode(self._rotated(vectors))]

    def add(self, vectors: Vectors, positions: Positions) -> None:
        self.add_codes(self.encode(vectors), positions)

    def add_codes(self, codes: Sequence[bytes], positions: Positions) -> None:
        """Add by merging, because FAISS's fast-scan lists corrupt plain codes, and vectors added after a merge."""
        self._coder.add_sa_codes(np.frombuffer(b"".join(codes), np.uint8).reshape(len(codes), -1), positions)
        self._lists.merge_from(faiss.IndexIVFPQFastScan(self._coder), 0)
        self._coder.reset()
        self.nbytes += len(codes) * len(codes[0]) + positions.nbytes

    def search(self, queries: Vectors, k: int, allowed: Mask | None, share: float = 1, wide: bool = False) -> Positions:
        """The smaller the share that a filter passes, the more lists are probed."""
        factor = max(1.0, k / TUNED_K) * (_WIDE_FACTOR if wide else 1)
        nprobe = min(self.nlist, math.ceil(self.params.nprobe * factor / share))
        parameters = faiss.SearchParametersIVF(nprobe=nprobe, **({} if allowed is None else {"sel": selector(allowed)}))
        count = math.ceil(self.params.rerank_k * factor)
        return np.asarray(self._lists.search(self._rotated(queries), count, params=parameters)[1])

    def needs_wide_search(self, scores: NDArray[np.float64], k: int) -> bool:
        """A query with no close neighbours has its nearest items spread over many lists."""
        return len(scores) < max(k, TUNED_K) or bool(scores[TUNED_K - 1] < self.params.outlier_score)

    def _rotated(self, vectors: Vectors) -> Vectors:
        points = np.ascontiguousarray(self._kernel.restore(vectors))
        for step in range(self._whole.chain.size()):
            points = self._whole.chain.at(step).apply(points)
        return np.asarray(points)
