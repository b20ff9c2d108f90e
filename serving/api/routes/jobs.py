"""The routes for jobs, and what the routes that start them share."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Request, Response

from curvelens.models.images.sources import ImageSource
from curvelens.serving.api.parameters import Serving
from curvelens.serving.api.routing import Route
from curvelens.serving.jobs.results import Job, JobList

MAY_START_JOB: dict[int | str, dict[str, Any]] = {
    HTTPStatus.ACCEPTED.value: {"model": Job, "description": "With `Prefer: respond-async`, the job that was started."}
}

# A blocking request above these sizes is run as a job. Below them, storing and erasing its inputs would cost more
# than a retry does. The client's requests stay within the first two, and a usual slide has 15 photos.
BULK_BYTES, BULK_IMAGES, BULK_PHOTOS = 100_000_000, 256, 32

router = APIRouter(prefix="/v1/jobs", tags=["jobs"], route_class=Route)


@router.get("")
def find_jobs(service: Serving, unfinished: bool = False, limit: int = 100, offset: int = 0) -> JobList:
    """List the jobs, newest first. One that has ended is kept for a day."""
    return service.jobs.find(unfinished=unfinished, limit=limit, offset=offset)


@router.get("/{job}")
def get_job(job: str, service: Serving) -> Job:
    return service.jobs.get(job)


@router.post("/{job}/cancel")
def cancel_job(job: str, service: Serving) -> Job:
    """A running job is `cancelling` until its next step. One that has ended stays as it is."""
    return service.jobs.cancel(job)


def prefers_async(request: Request) -> bool:
    """Say whether the request has the preference `respond-async` of RFC 7240."""
    preferences = ",".join(request.headers.getlist("prefer")).lower().split(",")
    return "respond-async" in (each.partition(";")[0].strip() for each in preferences)


def accepted(job: Job) -> Response:
    """Answer with a job that has been started, and its address."""
    headers = {"Location": f"{router.prefix}/{job.id}", "Preference-Applied": "respond-async"}
    return Response(job.model_dump_json(), HTTPStatus.ACCEPTED, headers, "application/json")


def is_bulk(images: Sequence[ImageSource], most: int) -> bool:
    """Say whether there are more than `most` images, or more than `BULK_BYTES` of them."""
    return len(images) > most or sum(image.size for image in images) > BULK_BYTES
