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
from curvelens.serving.api.errors import EXPECTED, CatchAll, ErrorBody, answer_error
from curvelens.serving.api.guard import Guard
from curvelens.serving.api.keys import Keys
from curvelens.serving.api.logs import Telemetry, start_logging
from curvelens.serving.api.metrics import count_batch
from curvelens.serving.api.routes import ROUTERS
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings

_GIL_SWITCH_SECONDS = 0.0005
"""A search reacquires the GIL dozens of times. At Python's default, each would wait 5 ms behind a bulk load."""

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
            sys.setswitchinterval(_GIL_SWITCH_SECONDS)
            gc.freeze()  # The garbage collector need not scan the imported modules' objects again.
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
    for router in ROUTERS:
        app.include_router(router)
    if keys.access:
        spec = app.openapi()
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        spec["security"] = [{"key": []}]
    app.add_middleware(CatchAll)
    app.add_middleware(Admission, most_requests=chosen.max_requests, seconds_for_a_chunk=chosen.upload_timeout)
    app.add_middleware(Guard, keys=keys)
    app.add_middleware(Telemetry, log=log)
    return app
