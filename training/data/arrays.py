"""Images decoded once into one memory-mapped array."""

import hashlib
import logging
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from curvelens.models.errors import ImageError
from curvelens.models.hardware import available_cores
from curvelens.models.images.decode import Pixels, load_pixels
from curvelens.models.images.sources import ImageSource

logger = logging.getLogger(__name__)


def fingerprint(paths: Iterable[Path], *settings: object) -> str:
    """A short name that changes whenever one of the files or settings does."""
    digest = hashlib.sha256(repr(settings).encode())
    for path in paths:
        status = path.stat() if path.exists() else path.lstat()
        digest.update(os.fsencode(f"{path}|{status.st_size}|{status.st_mtime_ns}"))
    return digest.hexdigest()[:16]


def decoded(paths: Sequence[Path], size: tuple[int, int], cache: Path) -> tuple[Pixels, NDArray[np.intp]]:
    """The readable images as N×H×W×3, and their places in `paths`. The others are named in the log."""
    key = fingerprint(paths, size)
    pixels_file, places_file = cache / f"{key}.npy", cache / f"{key}.places.npy"
    if not pixels_file.exists():
        cache.mkdir(parents=True, exist_ok=True)
        draft = cache / f"{key}.{os.getpid()}.draft"
        np.save(places_file, _decode_into(draft, paths, size))
        draft.replace(pixels_file)
    places = np.load(places_file)
    return np.load(pixels_file, mmap_mode="r")[: len(places)], places


def _decode_into(file: Path, paths: Sequence[Path], size: tuple[int, int]) -> NDArray[np.intp]:
    def read(path: Path) -> Pixels | None:
        try:
            return load_pixels(ImageSource.from_path(path).read(), size)
        except ImageError as error:
            logger.warning("Left out %s: %s", path, error.message)
            return None

    array = np.lib.format.open_memmap(file, "w+", np.uint8, (len(paths), *size, 3))
    places: list[int] = []
    with ThreadPoolExecutor(available_cores()) as pool:
        for place, pixels in enumerate(pool.map(read, paths)):
            if pixels is not None:
                array[len(places)] = pixels
                places.append(place)
    array.flush()
    return np.array(places, dtype=np.intp)
