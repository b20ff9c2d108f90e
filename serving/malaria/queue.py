"""The review queue holds the cells that a person must decide before a slide can be called negative."""

from collections.abc import Iterable
from itertools import islice

from curvelens.serving.malaria.results import CellPlace

QUEUE_SIZE = 24  # A judgement: as many cells as a person can take in on one sheet.


def ranked(cells: Iterable[CellPlace]) -> list[CellPlace]:
    """Sort cells by falling probability."""
    return sorted(cells, key=lambda each: -each.cell.probability)


def queued(cells: Iterable[CellPlace], size: int, near_miss: float) -> set[tuple[int, int]]:
    """Choose, as (field, cell) indices, every flag, near miss and decided cell, and the top `size` of any probability.

    Confirmed cells are not among the `size`. So each confirmation brings up another cell, and a review ends only when
    a person has rejected that many.
    """
    order = ranked(cells)
    top = islice((each for each in order if not each.cell.confirmed), size)
    marked = (each for each in order if each.cell.flagged or each.cell.probability >= near_miss or each.cell.decision)
    return {(each.field, each.place) for each in (*top, *marked)}
