"""Diagnoses are laid out as tables, for CSV files and the terminal."""

from collections.abc import Iterable, Iterator, Sequence

from curvelens.serving.csv_export import Table, Value
from curvelens.serving.malaria.reports.wording import remarks
from curvelens.serving.malaria.results import STAGES, Diagnosis
from curvelens.serving.results import Failure

_OF_A_CELL = ("x", "y", "diameter", "probability", "flagged", "infected", "decision", "stage")
_COUNTS = ("verdict", "cells_counted", "cells_infected", "gametocytes", "fields_needed", "limit_of_detection_percent")


def cell_table(diagnosis: Diagnosis) -> Table:
    """Make a table with a row for each cell, and one for each photo that was left out."""
    header = ("slide", "patient", "field", "photo", "counted", "remarks", "cell", *_OF_A_CELL)

    def rows() -> Iterator[Sequence[Value]]:
        for number, result in enumerate(diagnosis.results, 1):
            photo = (diagnosis.details.name, diagnosis.details.patient, number, result.name)
            said = " ".join(remarks(result))
            if isinstance(result, Failure):
                yield *photo, False, said, None, *[None] * len(_OF_A_CELL)
                continue
            for place, cell in enumerate(result.cells, 1):
                counted = cell.counted and cell.decision != "not_a_cell"
                yield *photo, counted, said, place, *(getattr(cell, name) for name in _OF_A_CELL)

    return Table(header, rows())


def slide_table(diagnoses: Iterable[Diagnosis]) -> Table:
    """Make a table with a row for each slide."""
    parasitaemia = ("parasitaemia_percent", "parasitaemia_low", "parasitaemia_high")
    rest = ("parasites_per_ul", "photos_left_out", "model_hash", "gametocytes_per_ul")
    review = ("limit_of_detection_per_ul", "queue_remaining", "species", *(f"stage_{stage}" for stage in STAGES))
    header = ("slide", "patient", *_COUNTS, *parasitaemia, *rest, *review)
    rows = (
        (
            each.details.name,
            each.details.patient,
            *(getattr(each, count) for count in _COUNTS),
            *dict(each.parasitaemia).values(),
            each.parasites_per_ul.value if each.parasites_per_ul else None,
            "; ".join(result.name for result in each.results if isinstance(result, Failure) or not result.counted),
            each.model_hash,
            each.gametocytes_per_ul.value if each.gametocytes_per_ul else None,
            each.limit_of_detection_per_ul,
            each.queue_remaining,
            each.details.species,
            *(each.stages.get(stage, 0) for stage in STAGES.values()),
        )
        for each in diagnoses
    )
    return Table(header, rows)
