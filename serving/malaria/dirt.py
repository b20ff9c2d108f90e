"""Allowing for dirt. It raises many near misses and parasites few, so among many, a mark is likelier one more speck."""

import math
from collections.abc import Sequence

import scipy

from curvelens.serving.malaria.results import FieldReading

_STEADYING = 5
"""Added to the near misses seen and to those expected, so that one or two do not make a field dirty."""


def dirtiness(near_misses: int, usual: float) -> float:
    """What the odds of infection are divided by."""
    return max(1, (_STEADYING + near_misses) / (_STEADYING + usual))


def explained_by_dirt(
    fields: Sequence[FieldReading], *, near_miss: float, usual_share: float, flag: float
) -> set[tuple[int, int]]:
    """The field and place of each flag that the whole slide's dirt would explain, beyond what its field allowed for.

    A field of a dozen cells is too small to show that it is dirty. Its slide is not.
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
