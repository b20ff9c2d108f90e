"""The client's calls on jobs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, Any

from pydantic import BaseModel

from curvelens.app.client.connection import Connection, Image, RewindingBody, as_sources, given
from curvelens.serving.galleries.fields import checked_name
from curvelens.serving.galleries.options import ImageCaptions
from curvelens.serving.jobs import contract
from curvelens.serving.jobs.results import Job, JobList
from curvelens.serving.malaria.results import SmearOptions

_ASYNC = {"Prefer": "respond-async"}


@dataclass(frozen=True)
class Jobs(contract.Jobs):
    """The jobs of a server."""

    _connection: Connection

    def add_images(self, name: str, images: Iterable[Image], captions: ImageCaptions | None = None) -> Job:
        return self._upload(images, captions, "galleries", checked_name(name), "items")

    def import_archive(self, name: str | None, file: IO[bytes]) -> Job:
        return self._start("galleries", content=RewindingBody(file), params={"name": name} if name else {})

    def reembed(self, name: str, model: str) -> Job:
        return self._start("galleries", checked_name(name), "reembed", json={"model": model})

    def fetch_model(self, model: str) -> Job:
        return self._start("models", model, "fetch")

    def create_slide(self, images: Iterable[Image], options: SmearOptions | None = None) -> Job:
        return self._upload(images, options, "slides")

    def add_fields(self, slide: str, images: Iterable[Image]) -> Job:
        return self._upload(images, None, "slides", slide, "fields")

    def find(self, *, unfinished: bool = False, limit: int = 100, offset: int = 0) -> JobList:
        query = {"unfinished": unfinished, "limit": limit, "offset": offset}
        return self._connection.ask(JobList, "GET", "jobs", params=query)

    def get(self, job: str) -> Job:
        return self._connection.ask(Job, "GET", "jobs", job)

    def cancel(self, job: str) -> Job:
        return self._connection.ask(Job, "POST", "jobs", job, "cancel")

    def _start(self, *path: str, **content: Any) -> Job:
        return self._connection.ask(Job, "POST", *path, headers=_ASYNC, timeout=None, **content)

    def _upload(self, images: Iterable[Image], options: BaseModel | None, *path: str) -> Job:
        sources = as_sources(images)
        return self._connection.upload(Job, *path, images=sources, data=given(options), one_each=False, headers=_ASYNC)
