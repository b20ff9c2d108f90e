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
from curvelens.serving.api.routing import Route
from curvelens.serving.galleries.options import ChosenModel, GallerySettings
from curvelens.serving.galleries.results import Calibration, Gallery, GalleryList

_BYTES = {"schema": {"type": "string", "format": "binary"}}
_BYTES_AT_ONCE = 1_000_000

router = APIRouter(prefix="/v1/galleries", tags=["galleries"], route_class=Route)


@router.get("")
def list_galleries(service: Serving) -> GalleryList:
    return service.galleries.all()


@router.post(
    "", status_code=HTTPStatus.CREATED, openapi_extra={"requestBody": {"content": {"application/octet-stream": _BYTES}}}
)
async def import_gallery(request: Request, service: Serving, name: str | None = None) -> Gallery:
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
        return await run_in_threadpool(lambda: service.galleries.import_archive(name, file))


@router.put("/{name}")
def create_gallery(name: str, service: Serving, body: ChosenModel | None = None) -> Gallery:
    return service.galleries.create(name, (body or ChosenModel()).model)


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


@router.post("/{name}/reembed")
def reembed(name: str, body: ChosenModel, service: Serving) -> Gallery:
    return service.galleries.reembed(name, body.model)


@router.get("/{name}/archive", response_class=Response, responses={200: {"content": {"application/zip": _BYTES}}})
def export_gallery(name: str, service: Serving) -> Response:
    """Written out first, so that a failure is an error and never half an archive."""
    with ExitStack() as until_sent:
        file = until_sent.enter_context(tempfile.TemporaryFile(dir=service.scratch))
        service.galleries.export_archive(name, file)
        headers = {"Content-Length": str(file.tell()), "Content-Disposition": "attachment; filename=gallery.zip"}
        file.seek(0)
        content, close = iter(partial(file.read, _BYTES_AT_ONCE), b""), until_sent.pop_all().close
        return StreamingResponse(content, 200, headers, "application/zip", BackgroundTask(close))
