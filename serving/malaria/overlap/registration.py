"""Point-pattern registration, which finds the cells that two photos have in common.

The pattern that cells make survives translation, rotation, mirroring, scaling and recompression. A stored slide has it
without decoding a photo. Points are complex numbers, in cell diameters.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

type Points = NDArray[np.complex128]
type Indices = NDArray[np.intp]

# These are judgements, checked together on real fields (see `linking`). Distances are in cell diameters.
SEED = 5  # A match starts from one cell and its four nearest neighbours.
_NEIGHBOURHOOD = 12
_CLOSE = 0.2  # Two photos usually place one cell within this distance.
_SAME_CELL = 0.4  # This is less than half the distance between two cells that touch.
_MATCHED_SHARE = 0.5  # Of the cells in the common area. Real overlaps of sharp photos match 85% or more.
_MAX_P_VALUE = 1e-13  # A slide of 1,000 photos offers about 10¹¹ ways to align one pair of cells with another.


@dataclass(frozen=True, eq=False)
class Pattern:
    """The centres of one field's cells. There are at least `SEED` of them."""

    points: Points

    @cached_property
    def tree(self) -> scipy.spatial.KDTree:
        return scipy.spatial.KDTree(_pairs(self.points))

    @cached_property
    def neighbours(self) -> Indices:
        """For each cell, itself and then the others by distance. A small field repeats its farthest."""
        ranks = np.minimum(np.arange(1, _NEIGHBOURHOOD + 1), len(self.points))
        return np.asarray(self.tree.query(self.tree.data, k=ranks.tolist())[1])

    @cached_property
    def surroundings(self) -> Points:
        """Each cell's neighbours, in a frame that is invariant to translation, rotation, mirroring and scale."""
        offsets = self.points[self.neighbours[:, 1:]] - self.points[:, None]
        framed = offsets / (offsets[:, [SEED - 2]] + 1e-9)
        return np.where(framed[:, :1].imag < 0, framed.conj(), framed)

    @property
    def descriptors(self) -> NDArray[np.float64]:
        """Each cell's geometric hash: the positions of its three nearest neighbours, with the fourth at 1."""
        return np.ascontiguousarray(self.surroundings[:, : SEED - 2]).view(np.float64)

    @cached_property
    def _hull(self) -> NDArray[np.float64]:
        # QJ perturbs the points slightly, since collinear points have no hull.
        return np.asarray(scipy.spatial.ConvexHull(self.tree.data, qhull_options="QJ").equations)

    def covers(self, points: Points) -> NDArray[np.bool]:
        """Say for each point whether it lies within the convex hull of this field's cells, or just outside."""
        return np.asarray((_pairs(points) @ self._hull[:, :2].T + self._hull[:, 2]).max(axis=1) <= _SAME_CELL)


@dataclass(frozen=True)
class Correspondence:
    """The cell `first[i]` of one field is the cell `second[i]` of another."""

    first: Indices
    second: Indices
    first_covered: NDArray[np.bool]
    """Which cells of the first field lie in the second's area, matched or not."""
    second_covered: NDArray[np.bool]


def agreement(surroundings: Points, others: Points) -> Indices:
    """Count, for pairs of cells with similar descriptors, how many of their farther neighbours coincide too."""
    gaps = np.abs(surroundings[:, SEED - 1 :, None] - others[:, None, SEED - 2 :])
    return np.asarray((gaps.min(axis=2) < _CLOSE / 2).sum(axis=1))


def register(first: Pattern, second: Pattern, cell: int, other_cell: int) -> Correspondence | None:
    """Grow a match from one cell of each field by iterative closest points. Return None if it is not significant."""
    here, there = first.neighbours[cell, :SEED], second.neighbours[other_cell, :SEED]
    distance, reach = np.abs(first.points - first.points[cell]), 3.0
    while True:
        moved = _transformed(first.points, first.points[here], second.points[there])
        gaps, nearest = second.tree.query(_pairs(moved))
        if reach > 4 * distance.max():  # The fit to the whole field has been refined once.
            break
        reached = distance <= max(reach, distance[here].max())
        here = np.flatnonzero(reached & (gaps < _CLOSE))
        if len(here) < max(SEED, _MATCHED_SHARE * second.covers(moved[reached]).sum()):
            return None
        there, reach = nearest[here], 2 * reach

    by_gap = np.argsort(gaps)[: np.sum(gaps < _SAME_CELL)]
    here = by_gap[np.unique(nearest[by_gap], return_index=True)[1]]
    there, covered = nearest[here], second.covers(moved)
    if len(here) < SEED or _p_value(gaps[here], int(covered.sum()), second) > _MAX_P_VALUE:
        return None
    moved_back = _transformed(second.points, second.points[there], first.points[here])
    return Correspondence(here, there, covered, first.covers(moved_back))


def _transformed(points: Points, sources: Points, targets: Points) -> Points:
    """Transform the points by the least-squares map from `sources` to `targets`.

    A few pairs fix a similarity, mirrored or not. Many also fix a quadratic, for an eyepiece's distortion.
    """
    centre, spread = sources.mean(), sources.std() + 1e-9
    known, wanted = (sources - centre) / spread, (points - centre) / spread

    def fit(powers: tuple[tuple[int, int], ...]) -> tuple[float, Points]:
        design, applied = (np.column_stack([z**a * z.conj() ** b for a, b in powers]) for z in (known, wanted))
        weights = np.linalg.lstsq(design, targets)[0]
        return float(np.linalg.norm(design @ weights - targets)), applied @ weights

    if len(sources) >= 40:
        return fit(((0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)))[1]
    return min(fit(((0, 0), (1, 0))), fit(((0, 0), (0, 1))), key=lambda each: each[0])[1]


def _p_value(gaps: NDArray[np.float64], tries: int, field: Pattern) -> float:
    """Return the chance that random points land this near the field's cells: a binomial tail, at the best tolerance.

    The two closest points are left out, since two pairs are needed to fit the transform.
    """
    fifth = np.abs(field.points[field.neighbours[:, SEED - 1]] - field.points)
    density = (SEED - 1) / (math.pi * np.median(fifth) ** 2 + 1e-9)
    hit = np.minimum(1, density * math.pi * np.sort(gaps)[2:] ** 2)
    return float(scipy.special.bdtrc(np.arange(len(hit)), max(tries, len(gaps)) - 2, hit).min())


def _pairs(points: Points) -> NDArray[np.float64]:
    return np.column_stack([points.real, points.imag])
