"""Finding image files and reading them lazily, so that a large job holds few of them in memory."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from curvelens.models.errors import ImageError, NotFoundError
from curvelens.models.images.limits import MAX_IMAGE_BYTES

_SYSTEM_NAMES = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"}
_COMPANION_SUFFIXES = {".aae", ".csv", ".html", ".json", ".md", ".toml", ".tsv", ".txt", ".xlsx", ".xml", ".xmp"}


class HasSize(Protocol):
    @property
    def size(self) -> int: ...


@dataclass(frozen=True, slots=True)
class ImageSource:
    """An image file of `size` bytes, which `fetch` reads on demand. `page` counts from 1 in a multi-page file."""

    name: str
    size: int
    fetch: Callable[[], bytes]
    page: int | None = None

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "image") -> ImageSource:
        return cls(name, len(data), lambda: data)

    @classmethod
    def from_path(cls, path: Path) -> ImageSource:
        return cls(readable(path), path.stat().st_size if path.exists() else 0, path.read_bytes)

    @classmethod
    def failing(cls, name: str, why: str) -> ImageSource:
        def fail() -> bytes:
            raise ImageError(why)

        return cls(name, 0, fail)

    def on_page(self, page: int) -> ImageSource:
        return replace(self, name=f"{self.name}, page {page}", page=page)

    @property
    def page_index(self) -> int:
        return (self.page or 1) - 1

    def read(self) -> bytes:
        if self.size > MAX_IMAGE_BYTES:
            message = f"The file has {self.size / 1e6:,.0f} MB; the limit is {MAX_IMAGE_BYTES // 10**6} MB."
            raise ImageError(message, code="image_too_large")
        try:
            return self.fetch()
        except OSError as error:
            raise ImageError(f"The file cannot be read: {error.strerror}.") from error


def readable(path: Path) -> str:
    """Return a path as text that can be printed and put in JSON, replacing bytes that are not UTF-8."""
    return os.fsencode(path).decode(errors="replace")


def chunked[Image: HasSize](sources: Iterable[Image], count: int, size: int) -> Iterator[list[Image]]:
    """Split into chunks of at most `count` images and `size` bytes. A larger image gets a chunk of its own."""
    chunk: list[Image] = []
    filled = 0
    for source in sources:
        if chunk and (len(chunk) == count or filled + source.size > size):
            yield chunk
            chunk, filled = [], 0
        chunk.append(source)
        filled += source.size
    if chunk:
        yield chunk


def is_system_file(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def may_be_image(name: str) -> bool:
    """Say whether a file may be an image, that is, neither a system file nor a sidecar such as XMP or CSV."""
    return not is_system_file(name) and Path(name).suffix.lower() not in _COMPANION_SUFFIXES


def subfolders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise NotFoundError(f"There is no folder {folder}.")
    return sorted(path for path in folder.iterdir() if path.is_dir() and not is_system_file(path.name))


def images_in(folder: Path) -> list[Path]:
    return sorted(Path(entry.path) for entry in os.scandir(folder) if not entry.is_dir() and may_be_image(entry.name))


def find_images(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield each named file, and the images at any depth under each named folder."""
    for path in paths:
        if path.is_dir():
            yield from images_in(path)
            # Skip symbolic links to a parent, which would recurse for ever.
            yield from find_images(sub for sub in subfolders(path) if not path.resolve().is_relative_to(sub.resolve()))
        elif path.exists():
            yield path
        else:
            raise NotFoundError(f"There is no file or folder {path}.")
