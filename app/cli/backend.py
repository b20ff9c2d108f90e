"""Where a command's work is done: in this process, or on a server."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from curvelens.models.errors import DataError, NotFoundError
from curvelens.models.hardware import Device
from curvelens.models.images.sources import ImageSource, find_images

if TYPE_CHECKING:
    from curvelens.app.client import Client
    from curvelens.serving.galleries.storage.rows import Vectors
    from curvelens.serving.service import Service

type Backend = Service | Client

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
    from curvelens.models.bundle.folder import MANIFEST
    from curvelens.serving.service import Service

    if not isinstance(backend, Service):
        return model
    if backend.catalogue.is_folder(model):
        return backend.use(backend.catalogue.find(model))
    if Path(model, MANIFEST).exists():
        logger.warning("Using the installed model %s. For the folder of that name, write ./%s.", model, model)
    return model


def image_sources(paths: Iterable[Path]) -> list[ImageSource]:
    if sources := [ImageSource.from_path(path) for path in find_images(paths)]:
        return sources
    raise NotFoundError(f"There are no images in {', '.join(map(str, paths))}.")


def read_vector_file(path: Path) -> Vectors:
    """A row for each vector. It is mapped, and so may be larger than memory."""
    import numpy as np

    try:
        array = np.atleast_2d(np.load(path, mmap_mode="r"))
    except (ValueError, EOFError) as error:
        raise DataError(f"{path} is not an array of numbers saved by numpy.") from error
    if array.ndim != 2 or array.dtype.kind not in "fiu" or not array.size:
        raise DataError(f"{path} must hold a row of numbers for each vector, and its shape is {array.shape}.")
    if not all(np.isfinite(bound) for bound in (array.min(), array.max())):
        raise DataError(f"{path} holds NaN or infinity.")
    return np.asarray(array)
