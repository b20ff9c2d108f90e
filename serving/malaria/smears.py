"""A smear is a slide that is read and diagnosed, and of which nothing is stored."""

from collections.abc import Sequence

from curvelens.models.images.sources import ImageSource
from curvelens.serving.inference.engine import Engine
from curvelens.serving.inference.model import Model
from curvelens.serving.inference.tasks import Task
from curvelens.serving.malaria.diagnosis import Basis, diagnose
from curvelens.serving.malaria.fields.features import CellFeatures
from curvelens.serving.malaria.fields.pages import split_pages
from curvelens.serving.malaria.fields.reader import FieldReader
from curvelens.serving.malaria.labs.calibration import Calibration
from curvelens.serving.malaria.results import Diagnosis, FieldReading, SmearOptions
from curvelens.serving.results import Failure

type _Read = tuple[FieldReading, CellFeatures | None]


def read_smear(
    engine: Engine, model: Model, images: Sequence[ImageSource], options: SmearOptions, calibration: Calibration
) -> Diagnosis:
    """Read the photos of one slide. Nobody has reviewed its cells, so the verdict is never `none_detected`."""
    read = engine.scheduler.run(model.part(_reading_task), split_pages(images))
    fields = {at: each for at, each in enumerate(read) if not isinstance(each, Failure)}
    scores = {(at, cell): value for at, each in fields.items() for cell, value in calibration.scores(*each).items()}
    results = [each if isinstance(each, Failure) else each[0] for each in read]
    diagnosis = diagnose(results, calibration.applied_to(Basis.of(model)), options.details, scores)
    if diagnosis.verdict == "review":
        diagnosis.explanation += " To review a slide, keep it: use the Smears page, `diagnose --keep` or /v1/slides."
    return diagnosis


def _reading_task(model: Model) -> Task[_Read, _Read]:
    """Make the task that reads a photo and lets go of its pixels."""
    reader = model.part(FieldReader)

    def read(source: ImageSource) -> _Read:
        field = reader.read(source)
        return field.reading, field.features

    return Task.each(read)
