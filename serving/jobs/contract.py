"""The jobs' part of the contract that `Service` and `Client` both satisfy."""

import time
from collections.abc import Sequence
from typing import IO, Protocol

from curvelens.models.images.sources import ImageSource
from curvelens.models.progress import ProgressCallback, no_progress
from curvelens.serving.galleries.options import ImageCaptions
from curvelens.serving.jobs.results import Job, JobList
from curvelens.serving.malaria.results import SmearOptions

_SECONDS_BETWEEN_POLLS = 0.2


class Jobs(Protocol):
    """Long work in the background. A call that starts a job returns once its inputs are stored."""

    def add_images(self, name: str, images: Sequence[ImageSource], captions: ImageCaptions) -> Job:
        """Start adding up to 1,000 images to a gallery, as `items.add` does."""

    def import_archive(self, name: str | None, file: IO[bytes]) -> Job:
        """Start making a gallery from an archive. When the job is done, its `gallery` is the gallery's name."""

    def reembed(self, name: str, model: str) -> Job:
        """Start moving a gallery to another model."""

    def fetch_model(self, model: str) -> Job:
        """Start downloading a model's backbone, if it has one that is not there yet."""

    def create_slide(self, images: Sequence[ImageSource], options: SmearOptions) -> Job:
        """Start reading a slide to keep. When the job is done, its `slide` is the slide's id."""

    def add_fields(self, slide: str, images: Sequence[ImageSource]) -> Job:
        """Start reading more photos into a kept slide."""

    def find(self, *, unfinished: bool = False, limit: int = 100, offset: int = 0) -> JobList:
        """List the jobs, or only those that have not ended, newest first."""

    def get(self, job: str) -> Job:
        """Return a job's state, progress and failures."""

    def cancel(self, job: str) -> Job:
        """Cancel a job. A running one is `cancelling` until its next step, and one that has ended stays as it is."""

    def wait(self, job: str, report: ProgressCallback = no_progress) -> Job:
        """Return a job once it has ended, in whatever state, and report its progress meanwhile."""
        while not (found := self.get(job)).ended_at:
            report(found.doing or found.state.capitalize(), found.done, found.total)
            time.sleep(_SECONDS_BETWEEN_POLLS)
        return found
