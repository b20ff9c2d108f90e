"""k-reciprocal re-ranking (Zhong et al. 2017) of one query's shortlist, in bounded memory."""

import numpy as np
from numpy.typing import NDArray

from curvelens.models.geometry.arrays import TINY, squared_distances
from curvelens.models.geometry.kernels import Kernel

_SHORTLIST, _NEIGHBOURS, _AVERAGED = 200, 20, 6
_ORIGINAL_SHARE = 0.3


def reranked(
    kernel: Kernel, query: NDArray[np.float32], gallery: NDArray[np.float32], order: NDArray[np.intp]
) -> NDArray[np.intp]:
    shortlist = order[:_SHORTLIST]
    points = kernel.restore(np.vstack([query, gallery[shortlist]]))
    distances = squared_distances(points, points)
    distances /= distances.max(axis=1, keepdims=True) + TINY
    np.fill_diagonal(distances, -TINY)  # A twin must not come before the crop itself.
    nearest = distances.argsort(axis=1)
    ranks = nearest.argsort(axis=1)

    mutual, close = (((ranks <= k) & (k >= ranks.T)).astype(np.float32) for k in (_NEIGHBOURS, _NEIGHBOURS // 2))
    # A neighbour brings its own close neighbours along, if most of them are here already.
    trusted = mutual * (mutual @ close.T > 2 / 3 * close.sum(axis=1))
    weights = np.exp(-distances) * (mutual + trusted @ close > 0)
    profiles = (weights / weights.sum(axis=1, keepdims=True))[nearest[:, :_AVERAGED]].mean(axis=1)

    overlap = np.minimum(profiles[0], profiles[1:]).sum(axis=1)
    blended = (1 - _ORIGINAL_SHARE) * (1 - overlap / (2 - overlap)) + _ORIGINAL_SHARE * distances[0, 1:]
    return np.concatenate([shortlist[blended.argsort(kind="stable")], order[_SHORTLIST:]])
