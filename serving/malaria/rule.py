"""The slide rule turns counts of cells into a verdict and a parasitaemia. docs/smears.md gives its reasons."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import scipy

from curvelens.serving.malaria.results import (
    STAGES,
    USUAL_RED_CELL_COUNT,
    Density,
    FieldReading,
    Parasitaemia,
    SlideDetails,
    Summary,
    Verdict,
)

CELLS_FOR_NEGATIVE = 2_000  # A judgement: about 15 fields, with a limit of detection near 0.2%.
_USUAL_FIELD = 150  # Cells in a field, assumed only while none has been counted.
_RED_CELLS_PER_HAEMATOCRIT = 125_600  # Per µL and percent: the customary factor, for a mean cell volume of 80 fL.
_ADVICE = (
    "If malaria is suspected, examine a thick film, and repeat the smears every 12 to 24 hours, three sets in all."
)


@dataclass(frozen=True)
class ErrorRates:
    false_alarms: float
    sensitivity: float


def summarise(
    fields: Sequence[FieldReading], rates: ErrorRates, details: SlideDetails, *, significant: bool, waiting: int
) -> Summary:
    """Give a slide's verdict and figures.

    `significant` says that its flags are more than false alarms, and `waiting` cells of its queue are undecided.
    """
    counted = [[cell for cell in field.cells if cell.counted and cell.decision != "not_a_cell"] for field in fields]
    cells = list(chain.from_iterable(counted))
    infected = [cell for cell in cells if cell.infected]
    unreviewed = sum(cell.decision is None for cell in infected)
    # A suggested stage is not trusted to lower the count of asexual parasites, by which severity is judged.
    gametocytes = sum(cell.decision == "gametocyte" for cell in infected)
    stages = Counter(cell.stage for cell in infected)
    # A poor field can show a parasite, but cannot show that there is none.
    clear = sum(len(own) for field, own in zip(fields, counted, strict=True) if not field.faults)
    cells_per_field = len(cells) / sum(field.counted for field in fields) if cells else _USUAL_FIELD
    fields_needed = math.ceil(max(0, CELLS_FOR_NEGATIVE - clear) / cells_per_field)
    limit = min(1, upper_bound(0, clear, 0.95) / rates.sensitivity)
    red_cells = _red_cells_per_ul(details)
    limit_per_ul = round(limit * (red_cells or USUAL_RED_CELL_COUNT * 1e6))

    verdict, explanation = _positive(len(cells), len(infected) - unreviewed, unreviewed, significant) or _not_positive(
        len(cells), unreviewed, waiting, fields_needed, limit_per_ul
    )
    asexual = _parasitaemia(len(infected) - gametocytes, unreviewed, len(cells), rates)
    sexual = _parasitaemia(gametocytes, 0, len(cells), rates)
    return Summary(
        verdict=verdict,
        explanation=explanation if verdict == "positive" else f"{explanation} {_ADVICE}",
        cells_counted=len(cells),
        cells_infected=len(infected),
        gametocytes=gametocytes,
        stages={stage: stages[stage] for stage in STAGES.values() if stages[stage]},
        cells_to_review=unreviewed,
        queue_remaining=waiting,
        fields_needed=fields_needed,
        parasitaemia=_parasitaemia(len(infected), unreviewed, len(cells), rates),
        parasitaemia_without_gametocytes=asexual,
        parasites_per_ul=_density(asexual, red_cells) if cells and red_cells else None,
        gametocytes_per_ul=_density(sexual, red_cells) if cells and red_cells else None,
        limit_of_detection_percent=_percent(limit),
        limit_of_detection_per_ul=limit_per_ul if clear else None,
        sensitivity_percent=_percent(rates.sensitivity),
        false_alarm_percent=_percent(rates.false_alarms),
    )


def false_alarm_rate(flagged: int, healthy: int) -> float:
    """Estimate the rate by its upper 80% confidence bound, since too low a rate would call healthy slides positive."""
    return upper_bound(flagged, healthy, 0.8)


def lower_bound(count: int, total: int, level: float = 0.975) -> float:
    """Give the exact (Clopper-Pearson) one-sided confidence bound on a proportion."""
    return float(scipy.special.betaincinv(count, total - count + 1, 1 - level)) if count else 0.0


def upper_bound(count: int, total: int, level: float = 0.975) -> float:
    return 1 - lower_bound(total - count, total, level)


def _positive(cells: int, confirmed: int, unreviewed: int, significant: bool) -> tuple[Verdict, str] | None:
    if confirmed:
        return "positive", f"A person has confirmed {confirmed:,} infected {'cell' if confirmed == 1 else 'cells'}."
    if significant:
        return "positive", f"{_flagged(unreviewed, cells)}, which false alarms do not explain. Confirm them by eye."
    return None


def _not_positive(cells: int, unreviewed: int, waiting: int, fields_needed: int, limit: int) -> tuple[Verdict, str]:
    more = f"{fields_needed} more sharp, well-lit {'field' if fields_needed == 1 else 'fields'}"
    if waiting:
        doubt = "which false alarms could explain" if unreviewed else "but the model can miss parasites"
        task = f"A person must still look at {waiting:,} of the most suspicious cells."
        also = f" A negative verdict also takes about {more}." if fields_needed else ""
        return "review", f"{_flagged(unreviewed, cells)}, {doubt}. {task}{also}"
    if not cells:
        return "insufficient", f"No red cell was counted. Add about {more}."
    if fields_needed:
        return "insufficient", f"No infected cell among {cells:,}, too few for a negative verdict. Add about {more}."
    missed = f"An infection below about {float(f'{limit:.2g}'):,.0f} parasites per µL can be missed"
    return "none_detected", f"No infected cell among {cells:,}. {missed}. A thick film can find fewer than 100."


def _flagged(count: int, cells: int) -> str:
    return f"{f'{count:,}' if count else 'None'} of {cells:,} cells {'is' if count <= 1 else 'are'} flagged"


def _parasitaemia(infected: int, unreviewed: int, cells: int, rates: ErrorRates) -> Parasitaemia:
    """Give the observed share, in a Clopper-Pearson interval that is widened for false alarms and missed cells."""
    confirmed = lower_bound(infected - unreviewed, cells)
    return Parasitaemia(
        percent=_percent(infected / cells) if cells else 0,
        low=_percent(max(confirmed, lower_bound(infected, cells) - rates.false_alarms)),
        high=_percent(upper_bound(infected, cells) / rates.sensitivity),
    )


def _red_cells_per_ul(details: SlideDetails) -> float | None:
    if details.red_cell_count:
        return details.red_cell_count * 1e6
    return details.haematocrit * _RED_CELLS_PER_HAEMATOCRIT if details.haematocrit else None


def _density(parasitaemia: Parasitaemia, red_cells: float) -> Density:
    value, low, high = (round(percent / 100 * red_cells) for _, percent in parasitaemia)
    return Density(value=value, low=low, high=high)


def _percent(share: float) -> float:
    return round(100 * min(share, 1), 4)
