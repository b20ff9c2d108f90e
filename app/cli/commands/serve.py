from pathlib import Path
from typing import Annotated, Literal

from typer import Context, Option

from curvelens.app.cli.options import DatabaseUrl, DeviceName, Home

Host = Annotated[str | None, Option(help="Any address but the loopback needs a key. [default: 127.0.0.1]")]
Port = Annotated[int | None, Option(help="The API's port. [default: 8000]")]
ApiKey = Annotated[str | None, Option(help="Comma-separated keys that may write. [default: see `curvelens key`]")]
ReadOnlyKey = Annotated[str | None, Option(help="Keys that may only read.")]
Workers = Annotated[int | None, Option(help="Processes, which share the cores. [default: one for every four]")]
QueueSize = Annotated[int | None, Option(help="Images that may wait before requests are refused. [default: 4096]")]
MaxRequests = Annotated[int | None, Option(help="Requests that a worker holds at once. [default: 256]")]
UploadTimeout = Annotated[float | None, Option(help="Seconds that an upload may stall. [default: 30]")]
SlideDays = Annotated[float | None, Option(help="Erase slides that are older than this. [default: never]")]
GalleryDays = Annotated[float | None, Option(help="Erase galleries that are older than this. [default: never]")]
LogFormat = Annotated[Literal["auto", "json", "text"] | None, Option(help="[default: text on a terminal, else json]")]
Backbones = Annotated[Path | None, Option(help="A folder with backbones' weights. [default: download them]")]


def serve(
    context: Context,
    host: Host = None,
    port: Port = None,
    ui_port: Annotated[int | None, Option(help="For `up`: the page's port. [default: 8501]")] = None,
    browser: Annotated[bool, Option(help="For `up`: open the page in a browser.", envvar="CURVELENS_BROWSER")] = True,
    home: Home = None,
    database: DatabaseUrl = None,
    api_key: ApiKey = None,
    read_only_key: ReadOnlyKey = None,
    workers: Workers = None,
    cores: Annotated[int | None, Option(help="[default: all that affinity and quota allow]")] = None,
    queue_size: QueueSize = None,
    max_requests: MaxRequests = None,
    upload_timeout: UploadTimeout = None,
    slide_days: SlideDays = None,
    gallery_days: GalleryDays = None,
    log_format: LogFormat = None,
    backbones: Backbones = None,
    device: DeviceName = None,
) -> None:
    """Run `up` or `serve`. Every option but `browser` is a setting of the same name."""
    from curvelens.serving.settings import Settings

    settings = Settings.load(**{name: context.params[name] for name in Settings.model_fields})
    if context.info_name == "up":
        from curvelens.app.launch import run_api_and_page

        run_api_and_page(settings, open_browser=browser)
    else:
        from curvelens.serving.api.server import run_api

        run_api(settings)
