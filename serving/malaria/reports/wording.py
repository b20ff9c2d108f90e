"""The page, the terminal and the printed report share these texts for a diagnosis."""

from curvelens.serving.malaria.results import Cell, Density, Diagnosis, FieldReading, Parasitaemia
from curvelens.serving.results import Failure

DISCLAIMER = "curvelens is a research tool, not a medical device. Do not base a diagnosis or a treatment on it alone."
RINGS = (
    "Heavy red ring: infected. Blue ring: a near miss, or overruled. Thin green ring: counted. "
    "Grey dot: counted in another photo. Cross: no red cell."
)
VERDICTS = {
    "positive": "Positive",
    "review": "Review needed",
    "none_detected": "None detected",
    "insufficient": "Too few cells",
}
DECISIONS = {"infected": "Infected", "gametocyte": "Gametocyte", "healthy": "Healthy", "not_a_cell": "No red cell"}


def figures(diagnosis: Diagnosis) -> dict[str, str]:
    lines = {"Red cells counted": f"{diagnosis.cells_counted:,}"}
    if not diagnosis.cells_counted:
        return lines
    lines |= {
        "Infected cells": f"{diagnosis.cells_infected:,} ({diagnosis.cells_to_review:,} not yet reviewed)",
        "Parasitaemia": _with_interval(diagnosis.parasitaemia),
        "Without gametocytes": _with_interval(diagnosis.parasitaemia_without_gametocytes),
    }
    if diagnosis.parasites_per_ul:
        lines["Parasites per µL"] = _per_microlitre(diagnosis.parasites_per_ul)
    if diagnosis.gametocytes:
        lines["Gametocytes"] = f"{diagnosis.gametocytes:,} (not among the parasites per µL)"
        if diagnosis.gametocytes_per_ul:
            lines["Gametocytes per µL"] = _per_microlitre(diagnosis.gametocytes_per_ul)
    measured_by = f"measured by {diagnosis.details.lab}" if diagnosis.details.lab else "the model's default"
    return lines | {
        "Limit of detection": f"{diagnosis.limit_of_detection_percent:.2f}%",
        "False-alarm rate": f"{diagnosis.false_alarm_percent:.2f}% ({measured_by})",
    }


def remarks(result: FieldReading | Failure) -> list[str]:
    """List a photo's error or its warnings, each of which names a remedy."""
    if isinstance(result, Failure):
        return [f"Left out. {result.error.message}"]
    return [warning.message for warning in result.warnings]


def finding(cell: Cell) -> str:
    """Describe the model's prediction for a cell, such as "flagged, 93%"."""
    return f"{'flagged' if cell.flagged else 'not flagged'}, {cell.probability:.0%}"


def _per_microlitre(density: Density) -> str:
    return f"{density.value:,} (95% interval {density.low:,} to {density.high:,})"


def _with_interval(parasitaemia: Parasitaemia) -> str:
    return f"{parasitaemia.percent:.2f}% (95% interval {parasitaemia.low:.2f} to {parasitaemia.high:.2f}%)"
