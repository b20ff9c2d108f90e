"""The slide rule turns counts of cells into a verdict and a parasitaemia. docs/smears.md gives its reasons."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import scipy

from curvelens.serving.malaria.results import Density, FieldReading, Parasitaemia, SlideDetails, Summary, Verdict

CELLS_FOR_NEGATIVE = 2_000  # A judgement: about 15 fields, with a limit of detection near 0.15%.
_SIGNIFICANCE = 0.005  # The share of malaria-free slides that may be called positive. A judgement.
_SLIDE_SHAPE = 5  # The shape of the gamma distribution of false-alarm rates over slides. An assumption.
_USUAL_FIELD = 150  # Cells in a field, assumed only while none has been counted.
_RED_CELLS_PER_HAEMATOCRIT = 125_600  # Per µL and percent: the customary factor, for a mean cell volume of 80 fL.


@dataclass(frozen=True)
class ErrorRates:
    false_alarms: float
    sensitivity: float


def summarise(
    fields: Sequence[FieldReading], rates: ErrorRates, details: SlideDetails, *, doubtful: int = 0
) -> Summary:
    """Give a slide's verdict and figures. `doubtful` unreviewed flags count, but are no evidence for `positive`."""
    counted = [[cell for cell in field.cells if cell.counted and cell.decision != "not_a_cell"] for field in fields]
    cells = list(chain.from_iterable(counted))
    infected = sum(cell.infected for cell in cells)
    unreviewed = sum(cell.infected and cell.decision is None for cell in cells)
    gametocytes = sum(cell.decision == "gametocyte" for cell in cells)
    # A poor field can show a parasite, but cannot show that there is none.
    clear = sum(len(own) for field, own in zip(fields, counted, strict=True) if not field.faults)
    cells_per_field = len(cells) / sum(field.counted for field in fields) if cells else _USUAL_FIELD
    fields_needed = math.ceil(max(0, CELLS_FOR_NEGATIVE - clear) / cells_per_field)

    verdict, explanation = _judge(
        len(cells), infected - unreviewed, unreviewed, doubtful, fields_needed, rates.false_alarms
    )
    asexual = _parasitaemia(infected - gametocytes, unreviewed, len(cells), rates)
    sexual = _parasitaemia(gametocytes, 0, len(cells), rates)
    return Summary(
        verdict=verdict,
        explanation=explanation,
        cells_counted=len(cells),
        cells_infected=infected,
        gametocytes=gametocytes,
        cells_to_review=unreviewed,
        fields_needed=fields_needed,
        parasitaemia=_parasitaemia(infected, unreviewed, len(cells), rates),
        parasitaemia_without_gametocytes=asexual,
        parasites_per_ul=_density(asexual, details) if cells else None,
        gametocytes_per_ul=_density(sexual, details) if cells else None,
        limit_of_detection_percent=_percent(upper_bound(0, clear, 0.95) / rates.sensitivity),
        false_alarm_percent=_percent(rates.false_alarms),
    )


def chance_of_false_alarms(flagged: int, cells: int, rate: float) -> float:
    """Give the p-value of this many flags on a malaria-free slide, from the tail of a negative binomial."""
    expected = cells * rate
    return float(scipy.special.betainc(flagged, _SLIDE_SHAPE, expected / (expected + _SLIDE_SHAPE))) if flagged else 1.0


def false_alarm_rate(flagged: int, healthy: int) -> float:
    """Estimate the rate by its upper 80% confidence bound, since too low a rate would call healthy slides positive."""
    return upper_bound(flagged, healthy, 0.8)


def lower_bound(count: int, total: int, level: float = 0.975) -> float:
    """Give the exact (Clopper-Pearson) one-sided confidence bound on a proportion."""
    return float(scipy.special.betaincinv(count, total - count + 1, 1 - level)) if count else 0.0


def upper_bound(count: int, total: int, level: float = 0.975) -> float:
    return 1 - lower_bound(total - count, total, level)


def _judge(
    cells: int, confirmed: int, unreviewed: int, doubtful: int, fields_needed: int, rate: float
) -> tuple[Verdict, str]:
    flagged = f"{unreviewed:,} of {cells:,} cells {'is' if unreviewed == 1 else 'are'} flagged"
    more = f"{fields_needed} more sharp, well-lit {'field' if fields_needed == 1 else 'fields'}"
    if confirmed:
        return "positive", f"A person has confirmed {confirmed:,} infected {'cell' if confirmed == 1 else 'cells'}."
    if chance_of_false_alarms(unreviewed - doubtful, cells, rate) <= _SIGNIFICANCE:
        return "positive", f"{flagged}, where false alarms would give about {cells * rate:.1f}. Confirm them by eye."
    if unreviewed:
        advice = f" To rule malaria out, also add about {more}." if fields_needed else ""
        return (
            "review",
            f"{flagged}, which false alarms could explain. Look at each, and confirm or overrule it.{advice}",
        )
    if fields_needed:
        return (
            "insufficient",
            f"No infected cell among {cells:,}, which is too few to rule malaria out. Add about {more}.",
        )
    return (
        "none_detected",
        f"No infected cell among {cells:,}. A lighter infection than the limit of detection can be missed.",
    )


def _parasitaemia(infected: int, unreviewed: int, cells: int, rates: ErrorRates) -> Parasitaemia:
    """Give the observed share, in a Clopper-Pearson interval that is widened for false alarms and missed cells."""
    confirmed = lower_bound(infected - unreviewed, cells)
    return Parasitaemia(
        percent=_percent(infected / cells) if cells else 0,
        low=_percent(max(confirmed, lower_bound(infected, cells) - rates.false_alarms)),
        high=_percent(upper_bound(infected, cells) / rates.sensitivity),
    )


def _density(parasitaemia: Parasitaemia, details: SlideDetails) -> Density | None:
    if details.red_cell_count:
        red_cells = details.red_cell_count * 1e6
    elif details.haematocrit:
        red_cells = details.haematocrit * _RED_CELLS_PER_HAEMATOCRIT
    else:
        return None
    value, low, high = (round(percent / 100 * red_cells) for _, percent in parasitaemia)
    return Density(value=value, low=low, high=high)


def _percent(share: float) -> float:
    return round(100 * min(share, 1), 4)
