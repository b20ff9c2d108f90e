"""Where a command's work is done: in this process, or on a server."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from curvelens.models.errors import NotFoundError
from curvelens.models.hardware import Device
from curvelens.models.images.sources import ImageSource, find_images

if TYPE_CHECKING:
    from curvelens.app.client import Client
    from curvelens.serving.service import Service

Backend: TypeAlias = "Service | Client"

logger = logging.getLogger(__name__)


def connect(url: str | None, home: Path | None, device: Device | None = None) -> Backend:
    if url:
        from curvelens.app.client import Client

        return Client(url)
    from curvelens.serving.service import Service
    from curvelens.serving.settings import Settings

    return Service(Settings.load(home=home, device=device, workers=1))


def choose_model(backend: Backend, model: str) -> str:
    """A known name wins over a folder. A server is never asked to open a path."""
    if not Path(model).is_dir():
        return model
    from curvelens.models.bundle.folder import MANIFEST, Bundle
    from curvelens.serving.service import Service

    if not isinstance(backend, Service):
        return model
    if model not in backend.catalogue.names():
        return backend.use(Bundle.open(Path(model)))
    if Path(model, MANIFEST).exists():
        logger.warning("Using the installed model %s. For the folder of that name, write ./%s.", model, model)
    return model


def image_sources(paths: Iterable[Path]) -> list[ImageSource]:
    if sources := [ImageSource.from_path(path) for path in find_images(paths)]:
        return sources
    raise NotFoundError(f"There are no images in {', '.join(map(str, paths))}.")
