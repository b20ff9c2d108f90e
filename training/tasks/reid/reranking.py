"""k-reciprocal re-ranking (Zhong et al. 2017) of one query's shortlist, in bounded memory."""

import numpy as np
from numpy.typing import NDArray

from curvelens.models.geometry.arrays import TINY, squared_distances
from curvelens.models.geometry.kernels import Kernel

_SHORTLIST = 200  # Bounds the quadratic cost for each query. A judgement.
_K1, _K2, _LAMBDA = 20, 6, 0.3  # The method's usual k1, k2 and λ.


def rerank_shortlist(
    kernel: Kernel, query: NDArray[np.float32], gallery: NDArray[np.float32], order: NDArray[np.intp]
) -> NDArray[np.intp]:
    shortlist = order[:_SHORTLIST]
    points = kernel.restore(np.vstack([query, gallery[shortlist]]))
    distances = squared_distances(points, points)
    distances /= distances.max(axis=1, keepdims=True) + TINY
    np.fill_diagonal(distances, -TINY)  # Each crop ranks first for itself, even if it has a duplicate.
    nearest = distances.argsort(axis=1)
    ranks = nearest.argsort(axis=1)

    mutual, close = (((ranks <= k) & (k >= ranks.T)).astype(np.float32) for k in (_K1, _K1 // 2))
    # Expand each k-reciprocal set by its members' k/2-reciprocal sets, where over 2/3 of such a set is in it already.
    expanding = mutual * (mutual @ close.T > 2 / 3 * close.sum(axis=1))
    weights = np.exp(-distances) * (mutual + expanding @ close > 0)
    encodings = (weights / weights.sum(axis=1, keepdims=True))[nearest[:, :_K2]].mean(axis=1)

    overlap = np.minimum(encodings[0], encodings[1:]).sum(axis=1)
    blended = (1 - _LAMBDA) * (1 - overlap / (2 - overlap)) + _LAMBDA * distances[0, 1:]
    return np.concatenate([shortlist[blended.argsort(kind="stable")], order[_SHORTLIST:]])
