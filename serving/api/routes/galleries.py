import shutil
import tempfile
from contextlib import ExitStack
from functools import partial
from http import HTTPStatus

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

from curvelens.models.errors import LimitError
from curvelens.serving.api.parameters import Serving
from curvelens.serving.api.routes.jobs import BULK_BYTES, MAY_START_JOB, accepted, prefers_async
from curvelens.serving.api.routing import Route
from curvelens.serving.galleries.options import ChosenModel, GallerySettings
from curvelens.serving.galleries.results import Calibration, Gallery, GalleryList
from curvelens.serving.jobs import kinds

_BYTES = {"schema": {"type": "string", "format": "binary"}}
_ARCHIVE = {"requestBody": {"content": {"application/octet-stream": _BYTES}}}
_BYTES_AT_ONCE = 1_000_000

router = APIRouter(prefix="/v1/galleries", tags=["galleries"], route_class=Route)


@router.get("")
def list_galleries(service: Serving) -> GalleryList:
    return service.galleries.all()


@router.post(
    "", status_code=HTTPStatus.CREATED, response_model=Gallery, responses=MAY_START_JOB, openapi_extra=_ARCHIVE
)
async def import_gallery(request: Request, service: Serving, name: str | None = None) -> Gallery | Response:
    """The body is an archive. With no `name`, the gallery gets the one that it had."""
    most = shutil.disk_usage(service.scratch).free // 2  # It is on the disk twice until it has been imported.
    too_large = LimitError(f"The server's disk has room for an archive of {most / 1e9:.1f} GB.")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    with tempfile.TemporaryFile(dir=service.scratch) as file:
        async for chunk in request.stream():
            if file.tell() + len(chunk) > most:
                raise too_large
            file.write(chunk)
        if prefers_async(request):
            return accepted(await run_in_threadpool(lambda: service.jobs.import_archive(name, file)))
        if file.tell() <= BULK_BYTES:
            return await run_in_threadpool(lambda: service.galleries.import_archive(name, file))
        options = kinds.ImportOptions(name=name)
        run = await run_in_threadpool(lambda: service.jobs.submit(kinds.import_archive, options, [file]))
    return await run_in_threadpool(service.jobs.finish, run, kinds.import_archive)


@router.put("/{name}")
def create_gallery(name: str, service: Serving, body: ChosenModel | None = None) -> Gallery:
    if service.named((chosen := body or ChosenModel()).model).needs_download:
        service.jobs.run(kinds.fetch_model, chosen)
    return service.galleries.create(name, chosen.model)


@router.get("/{name}")
def get_gallery(name: str, service: Serving) -> Gallery:
    return service.galleries.get(name)


@router.patch("/{name}")
def configure_gallery(name: str, settings: GallerySettings, service: Serving) -> Gallery:
    return service.galleries.configure(name, settings)


@router.delete("/{name}", status_code=HTTPStatus.NO_CONTENT)
def delete_gallery(name: str, service: Serving) -> None:
    service.galleries.delete(name)


@router.get("/{name}/calibration")
def calibration(name: str, service: Serving) -> Calibration:
    return service.galleries.calibration(name)


@router.post("/{name}/reembed", response_model=Gallery, responses=MAY_START_JOB)
def reembed(name: str, body: ChosenModel, request: Request, service: Serving) -> Gallery | Response:
    if prefers_async(request):
        return accepted(service.jobs.reembed(name, body.model))
    return service.jobs.run(kinds.reembed, body, gallery=name)


@router.get("/{name}/archive", response_class=Response, responses={200: {"content": {"application/zip": _BYTES}}})
def export_gallery(name: str, service: Serving) -> Response:
    """The archive is written completely before it is sent, so that a failure gives an error and never half a file."""
    with ExitStack() as until_sent:
        file = until_sent.enter_context(tempfile.TemporaryFile(dir=service.scratch))
        service.galleries.export_archive(name, file)
        headers = {"Content-Length": str(file.tell()), "Content-Disposition": "attachment; filename=gallery.zip"}
        file.seek(0)
        content, close = iter(partial(file.read, _BYTES_AT_ONCE), b""), until_sent.pop_all().close
        return StreamingResponse(content, 200, headers, "application/zip", BackgroundTask(close))
