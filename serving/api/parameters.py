"""The FastAPI dependencies that routes share."""

from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool

from curvelens.serving.api.uploads import Upload, read_upload
from curvelens.serving.inference.model import Model
from curvelens.serving.service import Service


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def ready_model(service: Service, name: str) -> Model:
    return service.loaded(name) or await run_in_threadpool(service.model, name)


Serving = Annotated[Service, Depends(_service)]
Uploaded = Annotated[Upload, Depends(read_upload)]
