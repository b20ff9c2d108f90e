from pathlib import Path
from typing import Annotated

from typer import Option

from curvelens.app.cli.options import DeviceName, Home

Host = Annotated[str | None, Option(help="[default: 127.0.0.1]")]
Port = Annotated[int | None, Option(help="The API's port. [default: 8000]")]
Workers = Annotated[int | None, Option(help="Processes, which share the cores. [default: 1]")]
QueueSize = Annotated[int | None, Option(help="Images that may wait before requests are refused. [default: 4096]")]
Backbones = Annotated[Path | None, Option(help="A folder with backbones' weights. [default: download them]")]


def up(
    host: Host = None,
    port: Port = None,
    ui_port: Annotated[int | None, Option(help="The page's port. [default: 8501]")] = None,
    workers: Workers = None,
    queue_size: QueueSize = None,
    backbones: Backbones = None,
    browser: Annotated[bool, Option(help="Open the page in a browser.", envvar="CURVELENS_BROWSER")] = True,
    home: Home = None,
    device: DeviceName = None,
) -> None:
    """Start the API and the page."""
    from curvelens.app.launch import run_api_and_page
    from curvelens.serving.settings import Settings

    settings = Settings.load(
        host=host,
        port=port,
        ui_port=ui_port,
        workers=workers,
        queue_size=queue_size,
        backbones=backbones,
        home=home,
        device=device,
    )
    run_api_and_page(settings, open_browser=browser)


def serve(
    host: Host = None,
    port: Port = None,
    workers: Workers = None,
    queue_size: QueueSize = None,
    backbones: Backbones = None,
    home: Home = None,
    device: DeviceName = None,
) -> None:
    """Start the API alone."""
    from curvelens.serving.api.server import run_api
    from curvelens.serving.settings import Settings

    run_api(
        Settings.load(
            host=host, port=port, workers=workers, queue_size=queue_size, backbones=backbones, home=home, device=device
        )
    )
