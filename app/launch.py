"""Starting and stopping the API server and the Streamlit server together, for `curvelens up`."""

import logging
import os
import signal
import subprocess
import sys
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from curvelens.models.errors import ServerError
from curvelens.models.images.limits import MAX_IMAGE_BYTES
from curvelens.serving.api.addresses import check_port, local_url
from curvelens.serving.api.keys import Keys
from curvelens.serving.api.logs import start_logging
from curvelens.serving.settings import Settings

_PAGE = Path(__file__).parent / "ui" / "main.py"
_SECONDS_TO_STOP = 70  # The API gives running requests a minute to finish.

logger = logging.getLogger(__name__)


def run_api_and_page(settings: Settings, *, open_browser: bool) -> None:
    """Run both servers as child processes, until Ctrl+C or SIGTERM, or until either one exits."""
    if settings.port == settings.ui_port:
        raise ServerError(f"The API and the page cannot share port {settings.port}. Choose another with --ui-port.")
    check_port(settings.host, settings.port, "--port")
    check_port(settings.host, settings.ui_port, "--ui-port")
    api_url, page_url = local_url(settings.host, settings.port), local_url(settings.host, settings.ui_port)
    settings.export()
    start_logging(settings.log_format)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        _child_process("curvelens.app", "serve") as api,
        _child_process("curvelens.app.ui", "run", str(_PAGE), *_page_options(settings), "--", api_url) as page,
    ):
        announced = False
        while api.poll() is None and page.poll() is None:
            # Liveness and not readiness: if the store is unusable, the page must still open to report that.
            if not announced and _responds(f"{api_url}/v2/health/live") and _responds(f"{page_url}/_stcore/health"):
                announced = True
                logger.info("Page at %s. Press Ctrl+C to stop.", page_url)
                if open_browser and _has_screen():
                    webbrowser.open(page_url)
            time.sleep(0.2)
        raise ServerError(f"The {'page' if api.poll() is None else 'API'} has stopped.")


def _page_options(settings: Settings) -> list[str]:
    """List Streamlit's options. By default it listens on every interface, reports usage and shows tracebacks."""
    options = {
        "server.address": settings.host,
        "server.port": settings.ui_port,
        "server.headless": True,
        "server.fileWatcherType": "none",
        "server.maxUploadSize": MAX_IMAGE_BYTES // 10**6,
        "browser.gatherUsageStats": False,
        "client.showErrorDetails": "none",
        "client.showErrorLinks": "false",
        "client.toolbarMode": "minimal",
        "logger.hideWelcomeMessage": True,
        "logger.level": "warning",
        "theme.light.primaryColor": "#0072b2",
        "theme.dark.primaryColor": "#2a87c8",
    }
    hosts = {settings.host, "localhost", "127.0.0.1"} if not Keys.of(settings).access else set()
    return [
        *(f"--{key}={value}" for key, value in options.items()),
        *(f"--server.allowedHosts={each}" for each in hosts),
    ]


@contextmanager
def _child_process(module: str, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    # -P keeps the working folder, which may hold anything, off the import path.
    with subprocess.Popen([sys.executable, "-P", "-m", module, *arguments]) as process:
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_STOP)
            process.kill()


def _responds(url: str) -> bool:
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


def _has_screen() -> bool:
    """Say whether there is a display. Without one, `webbrowser` would start a text browser in the terminal."""
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
