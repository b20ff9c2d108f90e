"""The FastAPI application."""

import gc
import logging
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import metadata

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from curvelens.serving.api.admission import Admission
from curvelens.serving.api.errors import EXPECTED, ErrorBody, LastResort, answer_error
from curvelens.serving.api.guard import Guard
from curvelens.serving.api.keys import Keys
from curvelens.serving.api.logs import Observed, start_logging
from curvelens.serving.api.metrics import count_batch
from curvelens.serving.api.routes import (
    classes,
    galleries,
    health,
    inference,
    items,
    labs,
    models,
    search,
    slides,
    smears,
)
from curvelens.serving.api.routing import Shortcut
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings

_SECONDS_A_THREAD_KEEPS_PYTHON = 0.0005
"""A search takes the interpreter back dozens of times. At the default, a bulk load would make it wait 5 ms for each."""

logger = logging.getLogger(__name__)


def create_app(settings: Settings | None = None) -> FastAPI:
    chosen = settings or Settings.load()
    log, keys = start_logging(chosen.log_format), Keys.of(chosen)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with Service(chosen, serving=True, observer=count_batch) as service:
            for failure in service.models().unusable:
                logger.warning(failure.error.message)
            app.state.service = service
            sys.setswitchinterval(_SECONDS_A_THREAD_KEEPS_PYTHON)
            gc.freeze()  # What has been imported stays, and need not be looked through again and again.
            yield
        if log:
            log.close()

    app: FastAPI = FastAPIOffline(  # Its documentation pages load nothing from outside.
        title="curvelens",
        version=metadata.version("curvelens"),
        lifespan=lifespan,
        exception_handlers=dict.fromkeys(EXPECTED, answer_error),
        responses={"4XX": {"model": ErrorBody}, "5XX": {"model": ErrorBody}},
        redoc_url=None,
    )
    routers = [
        each.router for each in (models, search, smears, slides, labs, galleries, items, classes, inference, health)
    ]
    for router in routers:
        app.include_router(router)
    if keys.access:
        spec = app.openapi()
        spec["components"]["securitySchemes"], spec["security"] = (
            {"key": {"type": "http", "scheme": "bearer"}},
            [{"key": []}],
        )
    app.add_middleware(Shortcut, routers=routers)
    app.add_middleware(LastResort)
    app.add_middleware(Admission, most_requests=chosen.max_requests, seconds_for_a_chunk=chosen.upload_timeout)
    app.add_middleware(Guard, keys=keys)
    app.add_middleware(Observed, log=log)
    return app
