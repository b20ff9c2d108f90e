"""The readings of a slide's fields are combined into its diagnosis."""

from collections.abc import Sequence
from datetime import UTC, datetime

from pydantic import BaseModel

from curvelens.serving.inference.model import Model
from curvelens.serving.malaria.dirt import explained_by_dirt
from curvelens.serving.malaria.fields.reader import FieldReader
from curvelens.serving.malaria.overlap.counting import count_once
from curvelens.serving.malaria.results import Diagnosis, FieldReading, SlideDetails
from curvelens.serving.malaria.rule import ErrorRates, summarise
from curvelens.serving.results import Failure

_LOWEST_NEAR_MISS = 0.02  # A cell of lower probability is not shown as a near miss. A judgement.


class Basis(BaseModel):
    """The model, thresholds and error rates of a verdict. A slide stores its own, so no upgrade changes its figures."""

    read_at: datetime
    model: str
    model_hash: str
    flag_threshold: float
    near_miss_threshold: float
    near_miss_rate: float
    sensitivity: float
    false_alarm_rate: float
    lab_false_alarm_rate: float | None = None

    @classmethod
    def of(cls, model: Model) -> Basis:
        settings = model.part(FieldReader).settings.model_dump(include=set(cls.model_fields))
        settings["near_miss_threshold"] = max(settings["near_miss_threshold"], _LOWEST_NEAR_MISS)
        now = datetime.now(UTC).replace(microsecond=0)
        return cls(read_at=now, model=model.bundle.name, model_hash=model.bundle.hash, **settings)


def diagnose(results: Sequence[FieldReading | Failure], basis: Basis, details: SlideDetails) -> Diagnosis:
    fields = [result for result in results if isinstance(result, FieldReading)]
    contested = count_once(fields)  # Each further look at a cell is another chance of a false alarm.
    rates = ErrorRates(basis.lab_false_alarm_rate or basis.false_alarm_rate, basis.sensitivity)
    dirt = explained_by_dirt(
        fields, near_miss=basis.near_miss_threshold, usual_share=basis.near_miss_rate, flag=basis.flag_threshold
    )
    weak = (fields[field].cells[place] for field, place in contested | dirt)
    doubtful = sum(cell.counted and cell.decision is None for cell in weak)
    return Diagnosis(
        **dict(summarise(fields, rates, details, doubtful=doubtful)),
        **basis.model_dump(include=set(Diagnosis.model_fields)),
        details=details,
        results=results,
    )
