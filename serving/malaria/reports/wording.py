"""The page, the terminal and the printed report share these texts for a diagnosis."""

from curvelens.serving.malaria.labs.results import Lab, Performance
from curvelens.serving.malaria.results import USUAL_RED_CELL_COUNT, Cell, Density, Diagnosis, FieldReading, Parasitaemia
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
FINDINGS = {"infected": "Infected", "healthy": "Healthy", "not_a_cell": "No red cell"}
DECISIONS = FINDINGS | {
    "ring": "Ring",
    "trophozoite": "Trophozoite",
    "schizont": "Schizont",
    "gametocyte": "Gametocyte",
}
SPECIES = {name: f"P. {name}" for name in ("falciparum", "vivax", "ovale", "malariae", "knowlesi")} | {"mixed": "Mixed"}


def figures(diagnosis: Diagnosis) -> dict[str, str]:
    """Give a slide's figures by name. Any remark on a figure follows it in brackets."""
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
    details = diagnosis.details
    if diagnosis.stages:
        stages = ", ".join(f"{count:,} {stage}{'s' * (count != 1)}" for stage, count in diagnosis.stages.items())
        lines["Stages"] = f"{stages} (as the model suggests, unless corrected)"
    if details.species:
        lines["Species"] = f"{SPECIES[details.species]} (recorded by a person)"
    if limit := diagnosis.limit_of_detection_per_ul:
        counted = details.red_cell_count or details.haematocrit
        assumed = "" if counted else f", assuming {USUAL_RED_CELL_COUNT} million red cells per µL"
        basis = f"{diagnosis.limit_of_detection_percent:.2f}%, at {diagnosis.sensitivity_percent:.0f}% sensitivity"
        lines["Limit of detection"] = f"{limit:,} per µL ({basis}{assumed})"
    measured_by = f"measured by {details.lab}" if details.lab else "the model's default"
    return lines | {"False-alarm rate": f"{diagnosis.false_alarm_percent:.2f}% ({measured_by})"}


def lab_findings(lab: Lab) -> list[str]:
    """Say what a lab's slides showed, and what its verdicts use."""
    rate = f"{lab.flagged:,} of {lab.cells:,} healthy cells were flagged"
    rate += f", so verdicts allow for {lab.false_alarm_rate:.2%}."
    if not (found := lab.validation):
        return [rate]
    parasites = f"{found.confirmed:,} confirmed parasite{'s' * (found.confirmed != 1)}"
    lines = [f"Of {parasites}, the model alone flags {_performance(found.model)}."]
    if found.fit:
        outcome = "It is used." if found.fit_used else "That is worse, so it is not used."
        fit = f"The fit to {found.decisions:,} decisions flags {_performance(found.fit)}"
        lines.append(f"{fit}, on {found.left_out} that it did not learn from. {outcome}")
    else:
        lines.append("Nothing was learned: that takes more confirmed parasites, on slides read by a current model.")
    return [*lines, rate]


def remarks(result: FieldReading | Failure) -> list[str]:
    """List a photo's error or its warnings, each of which names a remedy."""
    if isinstance(result, Failure):
        return [f"Left out. {result.error.message}"]
    return [warning.message for warning in result.warnings]


def finding(cell: Cell) -> str:
    """Describe the model's prediction for a cell, such as "flagged, 93%, ring"."""
    percent = f"{cell.probability:.0%}" if cell.probability >= 0.01 else "<1%"
    return ", ".join(filter(None, ("flagged" if cell.flagged else "not flagged", percent, cell.suggested_stage)))


def _performance(performance: Performance) -> str:
    return f"{performance.sensitivity:.0%}, with {performance.false_alarms:.2%} false alarms"


def _per_microlitre(density: Density) -> str:
    return f"{density.value:,} (95% interval {density.low:,} to {density.high:,})"


def _with_interval(parasitaemia: Parasitaemia) -> str:
    return f"{parasitaemia.percent:.2f}% (95% interval {parasitaemia.low:.2f} to {parasitaemia.high:.2f}%)"
