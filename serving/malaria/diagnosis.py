"""The readings of a slide's fields are combined into its diagnosis."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from pydantic import BaseModel

from curvelens.serving.inference.model import Model
from curvelens.serving.malaria.dirt import explained_by_dirt
from curvelens.serving.malaria.evidence import NEW_LAB_TESTS, SAME_LAB_TESTS, FlagTest
from curvelens.serving.malaria.fields.reader import FieldReader
from curvelens.serving.malaria.overlap.counting import count_once
from curvelens.serving.malaria.queue import QUEUE_SIZE, queued, ranked
from curvelens.serving.malaria.results import Diagnosis, FieldReading, SlideDetails, counted_cells
from curvelens.serving.malaria.rule import ErrorRates, summarise
from curvelens.serving.results import Failure

type LabScores = Mapping[tuple[int, int], float]
"""The probabilities that a lab's fit gives a slide's suspects, by (field, cell) index."""

_LOWEST_NEAR_MISS = 0.02  # A cell of lower probability is not shown as a near miss. A judgement.


class Basis(BaseModel):
    """The model, thresholds and error rates of a verdict. A slide stores its own, so no upgrade changes its figures.

    The defaults are for slides of releases up to 0.4, whose verdict waits for the review of their flags alone.
    """

    read_at: datetime
    model: str
    model_hash: str
    flag_threshold: float
    near_miss_threshold: float
    near_miss_rate: float | None = None
    """The usual share of near misses, for a model that makes an allowance for dirt."""
    sensitivity: float
    false_alarm_rate: float
    tests: tuple[FlagTest, ...] = SAME_LAB_TESTS
    queue_size: int = 0
    lab_false_alarm_rate: float | None = None
    lab_sensitivity: float | None = None
    lab_fitted: bool = False

    @classmethod
    def of(cls, model: Model) -> Basis:
        settings = model.part(FieldReader).settings.model_dump(include=set(cls.model_fields))
        settings["near_miss_threshold"] = max(settings["near_miss_threshold"], _LOWEST_NEAR_MISS)
        return cls(
            read_at=datetime.now(UTC).replace(microsecond=0),
            model=model.bundle.name,
            model_hash=model.bundle.hash,
            # Models that allow for dirt are the older ones, which were not measured in labs left out.
            tests=SAME_LAB_TESTS if settings.get("near_miss_rate") else NEW_LAB_TESTS,
            queue_size=QUEUE_SIZE,
            **settings,
        )

    @property
    def rates(self) -> ErrorRates:
        return ErrorRates(self.lab_false_alarm_rate or self.false_alarm_rate, self.lab_sensitivity or self.sensitivity)


def diagnose(
    results: Sequence[FieldReading | Failure], basis: Basis, details: SlideDetails, lab_scores: LabScores | None = None
) -> Diagnosis:
    """Count each cell once, apply any lab's fit, and give the queue and the verdict. The cells are changed in place."""
    fields = [result for result in results if isinstance(result, FieldReading)]
    contested = count_once(fields)  # Each further look at a cell is another chance of a false alarm.
    cells = list(counted_cells(results))
    # The model's own queue is chosen first, so that a fit can add cells to it but never take one away.
    queue = queued(cells, basis.queue_size, basis.near_miss_threshold)
    if lab_scores:
        for (field, place), probability in lab_scores.items():
            if isinstance(result := results[field], FieldReading):
                result.cells[place].rescore(probability, basis.flag_threshold)
        queue |= queued(cells, basis.queue_size, basis.near_miss_threshold)

    to_check = ranked(each for each in cells if (each.field, each.place) in queue)
    waiting = sum(not each.cell.decision and bool(each.cell.flagged or basis.queue_size) for each in to_check)
    summary = summarise(
        fields, basis.rates, details, significant=_significant(fields, basis, contested), waiting=waiting
    )
    return Diagnosis(
        **dict(summary),
        **basis.model_dump(include=set(Diagnosis.model_fields)),
        details=details,
        results=results,
        queue=[(each.field, each.place) for each in to_check],
    )


def _significant(fields: Sequence[FieldReading], basis: Basis, doubtful: set[tuple[int, int]]) -> bool:
    """Say whether any test finds the unreviewed flags, without the `doubtful` ones, to be more than false alarms."""
    if basis.near_miss_rate:
        doubtful = doubtful | explained_by_dirt(
            fields, near_miss=basis.near_miss_threshold, usual_share=basis.near_miss_rate, flag=basis.flag_threshold
        )
    cells = [each for each in counted_cells(fields) if each.cell.decision != "not_a_cell"]
    flags = [
        cell.probability for *at, cell in cells if cell.flagged and not cell.decision and tuple(at) not in doubtful
    ]
    return any(test.passes(flags, basis.flag_threshold, len(cells) * basis.rates.false_alarms) for test in basis.tests)
