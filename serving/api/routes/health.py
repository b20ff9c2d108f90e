from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from curvelens.serving.api.metrics import exposition

router = APIRouter(tags=["health"])


@router.get("/v2/health/live")
async def live() -> dict[str, bool]:
    return {"live": True}


@router.get("/v2/health/ready")
async def ready() -> dict[str, bool]:
    """The server listens only once its models are loaded."""
    return {"ready": True}


@router.get("/metrics", response_class=Response)
def metrics() -> Response:
    return Response(exposition(), media_type=CONTENT_TYPE_LATEST)
