"""The kinds of job. Each is one function, listed in `KINDS`.

A function calls `run.report` between its steps, which raises when the job must stop. After a restart it is called again
from the top, so it must be idempotent, or resume from what it gave to `run.checkpoint`. What it returns goes only to a
caller who is waiting, and is never stored.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from curvelens.models.errors import ConflictError
from curvelens.models.images.sources import chunked
from curvelens.models.progress import ProgressCallback
from curvelens.serving.galleries.options import ChosenModel, ImageCaptions
from curvelens.serving.galleries.results import Addition, Additions, Gallery
from curvelens.serving.inference.results import ModelInfo
from curvelens.serving.jobs.results import ItemFailure
from curvelens.serving.malaria.results import SmearOptions
from curvelens.serving.malaria.slides.results import Slide
from curvelens.serving.results import Failure

if TYPE_CHECKING:
    from curvelens.serving.jobs.run import Run
    from curvelens.serving.service import Service

type Work[Answer] = Callable[[Service, Run], Answer]

_IMAGES_PER_STEP, _BYTES_PER_STEP = 128, 32_000_000
"""One step of a load is held in memory, and is the most that a restart repeats."""
_SECONDS_BETWEEN_REPORTS = 0.5


class ImportOptions(BaseModel):
    """The options of `import_archive`."""

    name: str | None


def add_images(service: Service, run: Run) -> Additions:
    """Add images to a gallery, one transaction for each step. The steps before a cancellation stay added."""
    images, answer = run.images(), Additions(results=[])
    captions, done = run.options(ImageCaptions).each(len(images)), run.resume_from
    for step in chunked(images[done:], _IMAGES_PER_STEP, _BYTES_PER_STEP):
        run.report("Adding", done, len(images))
        own = ImageCaptions(captions=captions[done : done + len(step)])
        results = service.items.add(run.gallery, [replace(image, fetch=cache(image.fetch)) for image in step], own)
        added = [each.added for each in results if isinstance(each, Addition)]
        run.counts.update(added=sum(added), existing=len(added) - sum(added))
        run.add_failures(_failures(results, done))
        run.checkpoint(done := done + len(step))
        answer.results += results
    return answer


def import_archive(service: Service, run: Run) -> Gallery:
    """Make a gallery from an archive. After a restart, the import begins again."""
    with run.open(0) as archive:
        gallery = service.galleries.import_archive(run.options(ImportOptions).name, archive, run.report)
    run.gallery = gallery.name
    run.counts.update(added=gallery.size)
    return gallery


def reembed(service: Service, run: Run) -> Gallery:
    """Move a gallery to another model. The gallery itself remembers how far the move has come."""
    fetch_model(service, run)
    return service.galleries.reembed(run.gallery, run.options(ChosenModel).model, run.report)


def fetch_model(service: Service, run: Run) -> ModelInfo:
    """Download a model's backbone. A transfer cannot be interrupted, so cancelling only stops the wait for it."""
    model, loaded = service.named(run.options(ChosenModel).model), Future[None]()

    def load() -> None:
        try:
            model.load()
            loaded.set_result(None)
        except Exception as error:
            loaded.set_exception(error)

    threading.Thread(target=load, name="download", daemon=True).start()
    while wait([loaded], _SECONDS_BETWEEN_REPORTS).not_done:
        run.report("Downloading", 0, 1)
    loaded.result()
    return model.info


def create_slide(service: Service, run: Run) -> Slide:
    """Read a slide's photos and keep the slide. After a restart, the reading begins again."""
    slide = service.slides.create(run.images(), run.options(SmearOptions), _stored_at_most_once(run))
    run.slide = slide.id
    run.add_failures(_failures(slide.results))
    return slide


def add_fields(service: Service, run: Run) -> Slide:
    """Read more photos into a kept slide."""
    earlier = {field.id for field in service.slides.get(run.slide).results}
    slide = service.slides.add_fields(run.slide, run.images(), _stored_at_most_once(run))
    run.add_failures(_failures([field for field in slide.results if field.id not in earlier]))
    return slide


KINDS: list[Work[Any]] = [
    add_images,
    import_archive,
    reembed,
    fetch_model,
    create_slide,
    add_fields,
]
"""A function's name is the job's `kind`, in the store and in the API."""


def _failures(results: Sequence[object], start: int = 0) -> list[ItemFailure]:
    return [
        ItemFailure(position=position, name=each.name, page=each.page, error=each.error)
        for position, each in enumerate(results, start)
        if isinstance(each, Failure)
    ]


def _stored_at_most_once(run: Run) -> ProgressCallback:
    """Make a callback that checkpoints the last report, after which the photos are stored.

    Storing them is not idempotent. A job that was killed in that moment fails, so that no cell is ever counted twice.
    """
    if run.resume_from:
        raise ConflictError("The server stopped while it stored these photos. Check the slide.", code="interrupted")

    def report(doing: str, done: int, total: int) -> None:
        run.report(doing, done, total)
        if done == total:
            run.checkpoint(done)

    return report
