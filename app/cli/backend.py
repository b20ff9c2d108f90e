"""Where a command's work is done: in this process, or on a server."""

import inspect
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from curvelens.app.cli.options import DeviceName, Home, Url
from curvelens.models.errors import DataError, NotFoundError
from curvelens.models.hardware import Device
from curvelens.models.images.sources import ImageSource, find_images

if TYPE_CHECKING:
    from curvelens.serving.contract import Backend
    from curvelens.serving.galleries.storage.rows import Vectors
    from curvelens.serving.service import Service

Connected = Annotated["Backend", "url", "home"]
ConnectedOnDevice = Annotated["Backend", "url", "home", "device"]
_OPTIONS = {"url": Url, "home": Home, "device": DeviceName}

logger = logging.getLogger(__name__)


class Commands(typer.Typer):
    """A group of commands. A parameter `backend: Connected` becomes the options of `connect` that its type names."""

    def command(self, *arguments: Any, **options: Any) -> Callable[[Any], Any]:
        register = super().command(*arguments, **options)
        return lambda command: register(_connecting(command) if "backend" in command.__annotations__ else command)


def _connecting(command: Callable[..., None]) -> Callable[..., None]:
    backend, *own = inspect.signature(command).parameters.values()
    added = [
        backend.replace(name=name, annotation=_OPTIONS[name], default=None) for name in backend.annotation.__metadata__
    ]

    def connected(**given: Any) -> None:
        with connect(**{option.name: given.pop(option.name) for option in added}) as opened:
            command(opened, **given)

    connected.__name__, connected.__doc__ = command.__name__, command.__doc__
    connected.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
    connected.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    return connected


def connect(url: str | None, home: Path | None, device: Device | None = None) -> Backend:
    """Return a client of the server at `url`, or else a service in this process."""
    if url:
        from curvelens.app.client import Client

        return Client(url)
    return local_service(home=home, device=device, workers=1)


def local_service(**settings: object) -> Service:
    """Return a service in this process. Settings that are `None` come from the environment."""
    from curvelens.serving.service import Service
    from curvelens.serving.settings import Settings

    return Service(Settings.load(**settings))


def choose_model(backend: Backend, model: str) -> str:
    """Resolve a model's name or a bundle's folder. A known name wins, and a server is never asked to open a path."""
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
    """Memory-map a .npy file that has a row for each vector, and so may be larger than memory."""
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
