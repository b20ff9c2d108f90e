"""Running the application on uvicorn."""

import logging
import os
import tempfile

import uvicorn

from curvelens.serving.addresses import check_port, is_loopback, local_url
from curvelens.serving.engine import Engine
from curvelens.serving.settings import Settings

logger = logging.getLogger(__name__)


def run_api(settings: Settings) -> None:
    check_port(settings.host, settings.port, "--port")
    if settings.device == "cuda":
        _check_device(settings)
    if not is_loopback(settings.host):
        logger.warning(
            "The API has no keys: anyone who can reach %s can read and delete every slide and gallery.", settings.host
        )
    logger.info("API at %s, documented at /docs", local_url(settings.host, settings.port))
    settings.export()
    with tempfile.TemporaryDirectory() as shared_metrics:
        if settings.workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared_metrics
        uvicorn.run(
            "curvelens.serving.api.app:create_app",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            log_level="warning",
            access_log=False,  # A query may hold a patient's name.
            server_header=False,
        )


def _check_device(settings: Settings) -> None:
    """Here a missing GPU is one clear line. In a worker it would be a traceback."""
    with Engine(settings) as engine:
        engine.models()
