"""Allowing for dirt. It raises many near misses and parasites few, so among many, a mark is likelier one more speck."""

import math
from collections.abc import Sequence

import scipy

from curvelens.serving.smears.results import FieldReading

_STEADYING = 5
"""Added to the near misses seen and to those expected, so that one or two do not make a field dirty."""


def dirtiness(near_misses: int, usual: float) -> float:
    """What the odds of infection are divided by."""
    return max(1, (_STEADYING + near_misses) / (_STEADYING + usual))


def count_doubtful(fields: Sequence[FieldReading], *, near_miss: float, usual_share: float, flag: float) -> int:
    """The unreviewed flags that the whole slide's dirt would explain, beyond what their own field allowed for.

    A field of a dozen cells is too small to show that it is dirty. Its slide is not.
    """
    counted = [field.cells for field in fields if field.counted]
    seen = [sum(not cell.flagged and cell.probability >= near_miss for cell in cells) for cells in counted]
    usual = [usual_share * len(cells) for cells in counted]
    of_slide = dirtiness(sum(seen), sum(usual))
    return sum(
        bool(scipy.special.logit(cell.probability) - math.log(of_slide / of_field) < scipy.special.logit(flag))
        for cells, of_field in zip(counted, map(dirtiness, seen, usual, strict=True), strict=True)
        for cell in cells
        if cell.flagged and cell.decision is None
    )
