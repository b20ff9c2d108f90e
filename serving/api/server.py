"""Running the application on uvicorn."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from curvelens.models.errors import ServerError
from curvelens.serving.api.addresses import check_port, local_url
from curvelens.serving.api.app import create_app
from curvelens.serving.api.keys import Keys, key_file
from curvelens.serving.api.logs import start_logging
from curvelens.serving.inference.engine import Engine
from curvelens.serving.settings import Settings

SECONDS_TO_DRAIN = 60
_OPTIONS = {
    "app": f"{__name__}:worker_app",
    "factory": True,
    "log_config": None,
    "access_log": False,  # A query may hold a patient's name.
    "server_header": False,
    "proxy_headers": False,
    "ws": "none",
    "timeout_keep_alive": 75,  # Longer than a proxy's usual minute, or it would send on a connection as it closes.
    "timeout_graceful_shutdown": SECONDS_TO_DRAIN,
    "timeout_worker_healthcheck": 60,
}

logger = logging.getLogger(__name__)


def run_api(settings: Settings) -> None:
    check_port(settings.host, settings.port, "--port")
    if settings.device == "cuda":  # Load the models first, so that a missing GPU is one line and not a traceback.
        with Engine(settings) as engine:
            engine.models()
    needs_key = Keys.of(settings).access
    start_logging(settings.log_format)
    logger.info("API at %s, documented at /docs", local_url(settings.host, settings.port))
    if needs_key and not settings.api_key:
        logger.info("It needs a key, which `curvelens key` prints. It is kept in %s.", key_file(settings, "write"))
    settings.export()
    with tempfile.TemporaryDirectory() as shared_metrics, suppress(KeyboardInterrupt):
        if settings.workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared_metrics
        options: dict[str, Any] = {
            "host": settings.host,
            "port": settings.port,
            "workers": settings.workers,
            **_OPTIONS,
        }
        if settings.workers > 1 and sys.platform == "linux":
            # `uvicorn.run` would share one socket, and its documented API takes no others. A test guards this use.
            Multiprocess(uvicorn.Config(**options), sockets=[cast(socket.socket, _SocketPerWorker(settings))]).run()
            return
        try:
            uvicorn.run(**options)
        except SystemExit as error:
            raise ServerError("The API did not start. Its log says why.") from error


@dataclass(frozen=True)
class _SocketPerWorker:
    """Unpickles as a new SO_REUSEPORT socket in each worker, so that the kernel balances the connections."""

    settings: Settings

    def __reduce__(self) -> tuple[Any, ...]:
        return _bound, (self.settings.host, self.settings.port)


def _bound(host: str, port: int) -> socket.socket:
    """Bind a socket without listening, which uvicorn starts once the worker is ready."""
    own = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    for option in (socket.SO_REUSEADDR, socket.SO_REUSEPORT):
        own.setsockopt(socket.SOL_SOCKET, option, 1)
    own.bind((host, port))
    return own


def worker_app() -> FastAPI:
    """Create a worker's app. The worker stops if its supervisor is killed, or it would keep the port occupied."""

    def stop_after(supervisor: multiprocessing.process.BaseProcess) -> None:
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)

    if supervisor := multiprocessing.parent_process():
        threading.Thread(target=stop_after, args=[supervisor], daemon=True).start()
    return create_app()
