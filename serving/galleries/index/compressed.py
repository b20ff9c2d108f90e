"""Approximate search over short codes: inverted lists of 4-bit product codes, scanned with SIMD.

It works on the kernel's points under L2, whatever the kernel. Rescoring restores the kernel's own order, and the
measured recall says whether that is enough.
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
from curvelens.serving.galleries.index.exact import selector
from curvelens.serving.galleries.storage.rows import Vectors

_FEWEST_PIECES, _MOST_PIECES, _STEP = 128, 256, 32
_ENOUGH_FOR_AXES = 10_000
_NEIGHBOURS_STUDIED, _GAP_KEPT, _TIGHT = 2_000, 0.7, 0.1
TUNED_FOR = 10
_LONELY_PROBES, _LONELY_SHORTLIST = 6, 6


class Effort(NamedTuple):
    """A query whose tenth hit scores below `lonely` has no cluster of its own, and is sent farther."""

    probes: int
    shortlist: int
    lonely: float = -math.inf


def list_count(size: int) -> int:
    return int(2 ** round(math.log2(4 * math.sqrt(size))))


def train_quantiser(kernel: Kernel, sample: Vectors, lists: int) -> bytes:
    """Its shape follows from how near neighbours differ, since it is their order that a code must keep."""
    points = np.ascontiguousarray(kernel.restore(sample))
    some = points[:: -(-len(points) // _NEIGHBOURS_STUDIED)]
    gaps = some - points[faiss.knn(some, points, 2)[1][:, 1]]
    variances, axes = np.linalg.eigh(np.cov(some, rowvar=False))
    shares = np.cumsum(np.mean((gaps @ axes[:, ::-1]) ** 2, axis=0) + TINY)
    needed = max(int(np.searchsorted(shares / shares[-1], _GAP_KEPT)) + 1, min(_FEWEST_PIECES, len(shares)))
    kept = _STEP * math.ceil(needed / _STEP)
    pieces = next(kept // each for each in range(1, kept) if kept % (2 * each) == 0 and kept // each <= _MOST_PIECES)
    # Both end in a random rotation, which spreads the variance evenly over the pieces of the code.
    rotation = f"PCAR{kept}" if kept <= len(shares) else f"Pad{kept},RR{kept}"
    index = faiss.index_factory(len(shares), f"{rotation},IVF{lists},PQ{pieces}x4np")
    inverted = faiss.downcast_index(index.index)
    # Coding the offset from a list's centre halves the speed, and is needed only where neighbours all but coincide.
    inverted.by_residual = bool(shares[-1] < _TIGHT * 2 * variances.sum())
    inverted.cp.min_points_per_centroid, inverted.pq.cp.niter = 1, 10
    index.chain.at(0).train(points[:: -(-len(points) // _ENOUGH_FOR_AXES)].copy())  # It would copy them all.
    index.train(points)
    return bytes(faiss.serialize_index(index))


class CompressedIndex:
    """An item's id here is its position."""

    def __init__(self, kernel: Kernel, quantiser: bytes, effort: Effort | None = None) -> None:
        self._kernel = kernel
        self._whole = faiss.deserialize_index(np.frombuffer(quantiser, np.uint8), faiss.IO_FLAG_SKIP_PRECOMPUTE_TABLE)
        self._coder = faiss.downcast_index(self._whole.index)
        self._lists = faiss.IndexIVFPQFastScan(self._coder)
        self.effort = effort or Effort(self._lists.nlist, TUNED_FOR)

    @property
    def list_count(self) -> int:
        return int(self._lists.nlist)

    def encode(self, vectors: Vectors) -> list[bytes]:
        return [code.tobytes() for code in self._coder.sa_encode(self._turned(vectors))]

    def add(self, vectors: Vectors, positions: Positions) -> None:
        self.add_codes(self.encode(vectors), positions)

    def add_codes(self, codes: Sequence[bytes], positions: Positions) -> None:
        """Merging is the one way in. FAISS's fast lists garble plain codes, and also vectors that follow a merge."""
        self._coder.add_sa_codes(np.frombuffer(b"".join(codes), np.uint8).reshape(len(codes), -1), positions)
        self._lists.merge_from(faiss.IndexIVFPQFastScan(self._coder), 0)
        self._coder.reset()

    def shortlist(
        self, queries: Vectors, k: int, allowed: Mask | None, *, share: float = 1.0, lonely: bool = False
    ) -> NDArray[np.int64]:
        """A row of positions for each query, padded with −1. A filter that passes `share` of all sends it farther."""
        more = max(1.0, k / TUNED_FOR)
        probes = min(self.list_count, math.ceil(self.effort.probes * more / share * (_LONELY_PROBES if lonely else 1)))
        parameters = faiss.SearchParametersIVF(nprobe=probes, **({} if allowed is None else {"sel": selector(allowed)}))
        count = math.ceil(self.effort.shortlist * more * (_LONELY_SHORTLIST if lonely else 1))
        return np.asarray(self._lists.search(self._turned(queries), count, params=parameters)[1])

    def _turned(self, vectors: Vectors) -> Vectors:
        points = np.ascontiguousarray(self._kernel.restore(vectors))
        for step in range(self._whole.chain.size()):
            points = self._whole.chain.at(step).apply(points)
        return np.asarray(points)
