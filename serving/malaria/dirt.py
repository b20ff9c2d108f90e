"""Stain deposit causes many near misses, so an excess of near misses lowers every cell's odds of infection."""

import math
from collections.abc import Sequence

import scipy

from curvelens.serving.malaria.results import FieldReading

_PSEUDOCOUNT = 5
"""This is added to the observed and the expected count, so that one or two do not make a field dirty. A judgement."""


def dirtiness(near_misses: int, usual: float) -> float:
    """Give the smoothed ratio of observed to expected near misses, by which the odds of infection are divided."""
    return max(1, (_PSEUDOCOUNT + near_misses) / (_PSEUDOCOUNT + usual))


def explained_by_dirt(
    fields: Sequence[FieldReading], *, near_miss: float, usual_share: float, flag: float
) -> set[tuple[int, int]]:
    """Find the flags, as (field, cell) indices, that fall below the threshold at the whole slide's dirtiness.

    Each field was corrected for its own dirtiness, but a field of a dozen cells is too small to estimate that.
    """
    counted = {at: field.cells for at, field in enumerate(fields) if field.counted}
    seen = [sum(not cell.flagged and cell.probability >= near_miss for cell in cells) for cells in counted.values()]
    usual = [usual_share * len(cells) for cells in counted.values()]
    of_slide = dirtiness(sum(seen), sum(usual))
    logit = scipy.special.logit
    return {
        (at, place)
        for at, of_field in zip(counted, map(dirtiness, seen, usual, strict=True), strict=True)
        for place, cell in enumerate(counted[at])
        if cell.flagged and logit(cell.probability) - math.log(of_slide / of_field) < logit(flag)
    }
