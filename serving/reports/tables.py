"""Diagnoses as tables."""

from collections.abc import Iterable, Iterator, Sequence

from curvelens.serving.reports.wording import remarks
from curvelens.serving.results import Failure
from curvelens.serving.smears.results import Cell, Diagnosis
from curvelens.serving.spreadsheets.writing import Table, Value

_COUNTS = ("verdict", "cells_counted", "cells_infected", "gametocytes", "fields_needed", "limit_of_detection_percent")


def cell_table(diagnosis: Diagnosis) -> Table:
    """A row for each cell, and one for each photo that was left out."""
    header = ("slide", "patient", "field", "photo", "counted", "remarks", "cell", *Cell.model_fields)

    def rows() -> Iterator[Sequence[Value]]:
        for number, result in enumerate(diagnosis.results, 1):
            photo = (diagnosis.details.name, diagnosis.details.patient, number, result.name)
            said = " ".join(remarks(result))
            if isinstance(result, Failure):
                yield *photo, False, said, None, *[None] * len(Cell.model_fields)
                continue
            for place, cell in enumerate(result.cells, 1):
                yield *photo, result.counted and cell.decision != "not_a_cell", said, place, *dict(cell).values()

    return Table(header, rows())


def slide_table(diagnoses: Iterable[Diagnosis]) -> Table:
    """A row for each slide."""
    parasitaemia = ("parasitaemia_percent", "parasitaemia_low", "parasitaemia_high")
    header = ("slide", "patient", *_COUNTS, *parasitaemia, "parasites_per_ul", "photos_left_out", "model_hash")
    rows = (
        (
            each.details.name,
            each.details.patient,
            *(getattr(each, count) for count in _COUNTS),
            *dict(each.parasitaemia).values(),
            each.parasites_per_ul.value if each.parasites_per_ul else None,
            "; ".join(result.name for result in each.results if isinstance(result, Failure) or not result.counted),
            each.model_hash,
        )
        for each in diagnoses
    )
    return Table(header, rows)
