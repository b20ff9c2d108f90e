"""What routes ask FastAPI to hand them."""

from typing import Annotated

from fastapi import Depends, Request

from curvelens.serving.api.uploads import Upload, read_upload
from curvelens.serving.service import Service


async def _service(request: Request) -> Service:
    service: Service = request.state.service
    return service


Serving = Annotated[Service, Depends(_service)]
Uploaded = Annotated[Upload, Depends(read_upload)]
