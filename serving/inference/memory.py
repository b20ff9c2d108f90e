"""A bound on the memory that images take while they are being decoded."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

_BYTES_PER_PIXEL = 8  # Pillow keeps four, and turning or converting an image makes one copy.
_DEFAULT_BYTES = 2_000_000_000  # One image at the pixel limit, or fifteen phone photos.
_UNCOUNTED_BYTES = 32_000_000  # Smaller images never wait behind a huge one.


class MemoryBudget:
    """A weighted semaphore, counted in bytes. An image larger than the whole budget is decoded alone."""

    def __init__(self, size: int = _DEFAULT_BYTES) -> None:
        self._size = self._free = size
        self._changed = threading.Condition()

    def reserved(self, pixels: int) -> AbstractContextManager[None]:
        """Wait until an image of this many pixels fits, and hold its place."""
        size = pixels * _BYTES_PER_PIXEL
        return nullcontext() if size <= _UNCOUNTED_BYTES else self._holding(min(size, self._size))

    @contextmanager
    def _holding(self, size: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: size <= self._free)
            self._free -= size
        try:
            yield
        finally:
            with self._changed:
                self._free += size
                self._changed.notify_all()
