import asyncio

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from curvelens.models.errors import StoreError
from curvelens.serving.api.metrics import exposition
from curvelens.serving.api.parameters import Serving

_SECONDS_FOR_THE_STORE = 2

router = APIRouter(tags=["health"])


@router.get("/v2/health/live")
async def live() -> dict[str, bool]:
    return {"live": True}


@router.get("/v2/health/ready")
async def ready(service: Serving) -> dict[str, bool]:
    """The server listens only once its models are loaded. It is ready while its store answers too."""
    try:
        # This uses asyncio's threads, because those of the requests may all be busy.
        await asyncio.wait_for(asyncio.to_thread(service.check_store), _SECONDS_FOR_THE_STORE)
    except TimeoutError as error:
        raise StoreError("The store does not answer.") from error
    except StoreError as error:  # This route needs no key, so it must not reveal the cause.
        raise StoreError("The store cannot be used. `curvelens doctor` says why.") from error
    return {"ready": True}


@router.get("/metrics", response_class=Response)
async def metrics(service: Serving) -> Response:
    return Response(await asyncio.to_thread(exposition, service), media_type=CONTENT_TYPE_LATEST)
