"""Counting each cell once where the photos of a slide overlap, while keeping every flag and review decision."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from curvelens.serving.malaria.overlap.linking import Links, link
from curvelens.serving.malaria.results import STAGES, Cell, CellPlace, Decision, FieldReading
from curvelens.serving.results import Notice

# A photo with this share of its cells inside better photos is not counted: its other detections are mostly noise.
_REDUNDANT_SHARE = 0.97  # This is a judgement.
_REPEATED_SHARE = 0.75  # From this share of cells, the warning is `repeated` and not `overlapping`. A judgement too.
# If the views of a cell have different decisions, the first of these wins, so a confirmed parasite is never dropped.
_PRECEDENCE: tuple[Decision, ...] = (*reversed(STAGES.values()), "infected", "healthy", "not_a_cell")


def views_of(fields: Sequence[FieldReading], cells: Sequence[tuple[int, int]]) -> Iterator[list[CellPlace]]:
    """Yield the views of each (field, cell) index, that is, its detection in each photo that shows it."""
    numbers = link(fields).cells
    for field, place in cells:
        yield [
            CellPlace(other, index, fields[other].cells[index])
            for other, own in enumerate(numbers)
            for index in np.flatnonzero(own == numbers[field][place]).tolist()
        ]


def count_once(fields: Sequence[FieldReading]) -> set[tuple[int, int]]:
    """Set `counted` on fields and cells, share decisions among the views of a cell, and warn of overlaps.

    A cell counts in the best photo that flagged it, or else in the best that shows it. The best has the fewest faults.
    Return the field and cell index of each flag that a better photo does not confirm.
    """
    if len(fields) < 2 or not (links := link(fields)).matches:
        return set()
    best_first = sorted(range(len(fields)), key=lambda at: len(fields[at].faults))
    _mark_overlaps(fields, links, {field: rank for rank, field in enumerate(best_first)})

    views: dict[int, list[tuple[int, int, Cell]]] = defaultdict(list)
    for field in best_first:
        for place, (number, cell) in enumerate(zip(links.cells[field].tolist(), fields[field].cells, strict=True)):
            views[number].append((field, place, cell))
    contested = set()
    for same in views.values():
        if len(same) == 1 and fields[same[0][0]].counted:
            continue
        decision = min((cell.decision for *_, cell in same if cell.decision), key=_PRECEDENCE.index, default=None)
        for *_, cell in same:
            cell.decide(decision)
            cell.counted = False
        field, place, chosen = next((view for view in same if view[2].flagged), same[0])
        chosen.counted = chosen.flagged or decision is not None or any(fields[at].counted for at, *_ in same)
        if chosen.flagged and (chosen is not same[0][2] or not fields[field].counted):
            contested.add((field, place))
    return contested


def _mark_overlaps(fields: Sequence[FieldReading], links: Links, ranks: dict[int, int]) -> None:
    better: dict[int, list[tuple[int, NDArray[np.bool]]]] = defaultdict(list)
    for (first, second), match in links.matches.items():
        if ranks[first] > ranks[second]:
            better[first].append((second, match.first_covered))
        else:
            better[second].append((first, match.second_covered))
    seen = np.zeros(max(numbers.max() for numbers in links.cells) + 1, bool)
    for at in ranks:
        field, shared = fields[at], seen[links.cells[at]]
        seen[links.cells[at]] = True
        if not shared.any():
            continue
        # Copies of one photo may be linked only by way of each other.
        others = better[at] or [(next(other for other in ranks if _share_cells(links, at, other)), shared)]
        other = fields[max(others, key=lambda each: (each[1].sum(), -ranks[each[0]]))[0]]
        field.counted = bool(np.any([shared, *(covered for _, covered in others)], axis=0).mean() < _REDUNDANT_SHARE)
        field.warnings.append(_notice(field, other.name, int(shared.sum())))


def _share_cells(links: Links, first: int, second: int) -> bool:
    return bool(np.isin(links.cells[first], links.cells[second]).any())


def _notice(field: FieldReading, other: str, shared: int) -> Notice:
    if not field.counted:
        message = f"This field repeats {other} and is not counted again, but for its flags. Move to a new field."
        return Notice(code="repeated", message=message)
    message = f"This field overlaps {other}. Of its {len(field.cells):,} cells, {shared:,} are not counted again."
    if shared >= _REPEATED_SHARE * len(field.cells):
        return Notice(code="repeated", message=f"{message} Move further between photos.")
    return Notice(code="overlapping", message=message)
