"""Starting, listing and cancelling jobs in this process."""

from collections.abc import Sequence
from typing import IO, TYPE_CHECKING

from pydantic import BaseModel
from sqlalchemy import func, select

from curvelens.models.errors import BusyError, InputError, LimitError, NotFoundError
from curvelens.models.images.limits import MAX_IMAGES_PER_REQUEST
from curvelens.models.images.sources import ImageSource
from curvelens.models.progress import ProgressCallback, no_progress
from curvelens.models.validation import checked
from curvelens.serving.galleries.options import ChosenModel, ImageCaptions, Paging
from curvelens.serving.jobs import contract, kinds, rows
from curvelens.serving.jobs.inputs import File
from curvelens.serving.jobs.results import Job, JobEntry, JobList
from curvelens.serving.jobs.run import Run
from curvelens.serving.jobs.worker import Worker
from curvelens.serving.malaria.results import SmearOptions
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import JobRow, SlideRow

if TYPE_CHECKING:
    from curvelens.serving.service import Service

_MOST_UNFINISHED = 1_000
"""Bounds the queue in the store. At 1,000 images a job, it holds a load of a million."""


class Jobs(contract.Jobs):
    """The jobs in the store. Starting one, or waiting for one, also starts this process's worker."""

    def __init__(self, service: Service, database: Database) -> None:
        self._service, self._database = service, database
        self.worker = Worker(service, database)

    def add_images(self, name: str, images: Sequence[ImageSource], captions: ImageCaptions) -> Job:
        captions.each(len(images))
        return self.start(self.submit(kinds.add_images, captions, _checked(images), gallery=name))

    def import_archive(self, name: str | None, file: IO[bytes]) -> Job:
        return self.start(self.submit(kinds.import_archive, kinds.ImportOptions(name=name), [file]))

    def reembed(self, name: str, model: str) -> Job:
        self._service.named(model)
        return self.start(self.submit(kinds.reembed, ChosenModel(model=model), gallery=name))

    def fetch_model(self, model: str) -> Job:
        self._service.named(model)
        return self.start(self.submit(kinds.fetch_model, ChosenModel(model=model)))

    def create_slide(self, images: Sequence[ImageSource], options: SmearOptions) -> Job:
        self._service.named(options.model)
        return self.start(self.submit(kinds.create_slide, options, _checked(images)))

    def add_fields(self, slide: str, images: Sequence[ImageSource]) -> Job:
        return self.start(self.submit(kinds.add_fields, None, _checked(images), slide=slide))

    def find(self, *, unfinished: bool = False, limit: int = 100, offset: int = 0) -> JobList:
        checked(Paging, {"limit": limit, "offset": offset})
        wanted = [rows.UNFINISHED] if unfinished else []
        page = select(JobRow).where(*wanted).order_by(JobRow.created_at.desc(), JobRow.id).limit(limit).offset(offset)
        with self._database.reading() as session:
            total = session.scalars(select(func.count(JobRow.id)).where(*wanted)).one()
            return JobList(total=total, jobs=[rows.describe(row, JobEntry) for row in session.scalars(page)])

    def get(self, job: str) -> Job:
        with self._database.reading() as session:
            return rows.describe(rows.find_job(session, job), Job)

    def cancel(self, job: str) -> Job:
        with self._database.erasing() as session:
            row = rows.find_job(session, job)
            if row.state == "queued":
                rows.end(session, row, "cancelled")
            elif not row.ended_at:
                row.state = "cancelling"
            return rows.describe(row, Job)

    def wait(self, job: str, report: ProgressCallback = no_progress) -> Job:
        self.worker.wake()
        return super().wait(job, report)

    def submit(
        self,
        work: kinds.Work[object],
        options: BaseModel | None,
        files: Sequence[File] = (),
        *,
        gallery: str | None = None,
        slide: str | None = None,
    ) -> Run:
        """Store a job and its inputs under this process's lease. Pass the result on to `start` or to `finish`."""
        with self._database.writing() as session:
            if session.scalars(select(func.count(JobRow.id)).where(rows.UNFINISHED)).one() >= _MOST_UNFINISHED:
                raise BusyError(f"There are {_MOST_UNFINISHED:,} unfinished jobs. Try again in a moment.")
            gallery_id = None if gallery is None else rows.find_gallery_id(session, gallery)
            if gallery is not None and gallery_id is None:
                raise NotFoundError(f"There is no gallery {gallery!r}.")
            if slide is not None and not session.get(SlideRow, slide):
                raise NotFoundError(f"There is no slide {slide!r}.")
            row = JobRow(kind=work.__name__, created_at=rows.now(), gallery_id=gallery_id, slide_id=slide)
            session.add(row)
            run = self.worker.lease(session, row)
        run.receive(options, files)
        return run

    def start(self, run: Run) -> Job:
        """Queue a submitted job, and return without waiting."""
        run.release()
        job = self.get(run.id)
        self.worker.wake()
        return job

    def run[Answer](
        self, work: kinds.Work[Answer], options: BaseModel | None, files: Sequence[File] = (), **subject: str
    ) -> Answer:
        """Submit a job and finish it, for a caller who waits. If this process dies meanwhile, another takes over."""
        return self.finish(self.submit(work, options, files, **subject), work)

    def finish[Answer](self, run: Run, work: kinds.Work[Answer]) -> Answer:
        """Run a submitted job on the calling thread, and return its answer or raise its error."""
        return self.worker.execute(run, work)


def _checked(images: Sequence[ImageSource]) -> Sequence[ImageSource]:
    if not images:
        raise InputError("There are no images to send.", code="no_images")
    if len(images) > MAX_IMAGES_PER_REQUEST:
        raise LimitError(f"A job holds at most {MAX_IMAGES_PER_REQUEST:,} images.")
    return images
