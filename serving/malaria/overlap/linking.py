"""Linking the views of each cell across all the photos of a slide, without trying every pair of photos."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy

from curvelens.serving.malaria.overlap.registration import Correspondence, Indices, Pattern, agreement, register
from curvelens.serving.malaria.results import FieldReading

# With these values, 97% of the cells that 210 IML fields had in common were linked, and no others (docs/smears.md).
_CANDIDATES = 8  # The nearest descriptors that are tried for each cell.
_MAX_DESCRIPTOR_DISTANCE = 0.2  # The largest distance between two descriptors of one cell.
_MIN_AGREEMENT = 2  # The farther neighbours that must coincide too, before registration is tried.
_TRIES_PER_PAIR, _TRIES_PER_FIELD, _MATCHES_PER_FIELD = 3, 12, 4  # These bound the work of one round.


@dataclass(frozen=True)
class Links:
    """`cells` has an id for each cell of each field, shared by the views of one cell. `matches` is by field pair."""

    cells: list[Indices]
    matches: dict[tuple[int, int], Correspondence]


def link(fields: Sequence[FieldReading]) -> Links:
    """Register the fields that geometric hashing proposes, and join matched cells by connected components."""
    circles = (np.array([(cell.x, cell.y, cell.diameter) for cell in field.cells], float) for field in fields)
    return _link(tuple(each.tobytes() for each in circles))


@lru_cache(maxsize=16)  # Each click of a review asks for its slide again.
def _link(fields: tuple[bytes, ...]) -> Links:
    patterns = [_pattern(np.frombuffer(field).reshape(-1, 3)) for field in fields]
    starts = np.cumsum([0, *(len(pattern.points) for pattern in patterns)])
    matches: dict[tuple[int, int], Correspondence] = {}
    numbers = np.arange(starts[-1])
    # Many views of one cell fill each other's candidate lists, so each round searches with one view of each cell.
    while found := dict(_matches(patterns, starts, np.unique(numbers, return_index=True)[1], matches)):
        matches |= found
        edges = np.hstack([(starts[a] + each.first, starts[b] + each.second) for (a, b), each in matches.items()])
        graph = scipy.sparse.coo_array((np.ones(edges.shape[1]), tuple(edges)), (starts[-1], starts[-1]))
        _, numbers = scipy.sparse.csgraph.connected_components(graph, directed=False)
    return Links(np.split(numbers, starts[1:-1]), matches)


def _pattern(circles: np.ndarray) -> Pattern:
    return Pattern((circles[:, 0] + 1j * circles[:, 1]) / np.median(circles[:, 2]))


def _matches(
    patterns: Sequence[Pattern], starts: Indices, cells: Indices, known: dict[tuple[int, int], Correspondence]
) -> Iterator[tuple[tuple[int, int], Correspondence]]:
    """Yield new matches between fields, seeded from `cells`, which are indices into all the slide's cells."""
    owners = np.searchsorted(starts, cells, side="right") - 1
    if len(np.unique(owners)) < 2:
        return
    descriptors = np.concatenate([pattern.descriptors for pattern in patterns])[cells]
    surroundings = np.concatenate([pattern.surroundings for pattern in patterns])[cells]
    tree, settled = scipy.spatial.KDTree(descriptors), {frozenset(pair) for pair in known}
    for field in np.unique(owners).tolist():
        own = np.flatnonzero(owners == field)
        gaps, alike = tree.query(descriptors[own], k=_CANDIDATES + 1, distance_upper_bound=_MAX_DESCRIPTOR_DISTANCE)
        rows, columns = np.nonzero(np.isfinite(gaps))
        seeds = np.column_stack([own[rows], alike[rows, columns]])
        seeds = seeds[owners[seeds[:, 1]] != field]
        scores = agreement(surroundings[seeds[:, 0]], surroundings[seeds[:, 1]])
        tries, matched = Counter[int](), 0
        best_first = np.argsort(-scores, kind="stable")[: np.sum(scores >= _MIN_AGREEMENT)]
        for seed, partner in seeds[best_first].tolist():
            if tries.total() == _TRIES_PER_FIELD or matched == _MATCHES_PER_FIELD:
                break
            if frozenset((field, other := int(owners[partner]))) in settled or tries[other] == _TRIES_PER_PAIR:
                continue
            tries[other] += 1
            places = cells[seed] - starts[field], cells[partner] - starts[other]
            if match := register(patterns[field], patterns[other], *places):
                matched += 1
                settled.add(frozenset((field, other)))
                yield (field, other), match
