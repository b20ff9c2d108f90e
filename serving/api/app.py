"""The FastAPI application."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import metadata

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from curvelens.serving.addresses import is_loopback
from curvelens.serving.api.errors import EXPECTED, ErrorBody, answer_error
from curvelens.serving.api.guard import SameSiteOnly
from curvelens.serving.api.metrics import Timed
from curvelens.serving.api.routes import classes, galleries, health, items, labs, models, search, slides, smears
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings

logger = logging.getLogger(__name__)


def create_app(settings: Settings | None = None) -> FastAPI:
    chosen = settings or Settings.load()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Service]]:
        with Service(chosen, background=True) as service:
            for failure in service.models().unusable:
                logger.warning(failure.error.message)
            yield {"service": service}

    app = FastAPIOffline(  # Its documentation pages load nothing from outside.
        title="curvelens",
        version=metadata.version("curvelens"),
        lifespan=lifespan,
        exception_handlers=dict.fromkeys((*EXPECTED, Exception), answer_error),
        responses={"4XX": {"model": ErrorBody}, "5XX": {"model": ErrorBody}},
        redoc_url=None,
    )
    for routes in (models, smears, slides, labs, galleries, items, search, classes, health):
        app.include_router(routes.router)
    app.add_middleware(SameSiteOnly, loopback=is_loopback(chosen.host))
    app.add_middleware(Timed)
    return app
