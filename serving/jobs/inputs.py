"""A job's input files. They are stored in pieces, so that a file of any size is written and read in little memory."""

import errno
import io
from collections.abc import Buffer, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, NamedTuple

from sqlalchemy import Select, func, select

from curvelens.models.errors import ImageError, NotFoundError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import JobInputRow

type File = ImageSource | IO[bytes]

OPTIONS = -1
"""The position of the job's options, which are stored as a JSON file because they hold names too."""
_BYTES_PER_PIECE = 4_000_000


class Piece(NamedTuple):
    """The values of one `JobInputRow`."""

    position: int
    start: int
    name: str
    content: bytes
    error: dict[str, str] | None = None

    @property
    def size(self) -> int:
        return len(self.content)


def pieces(position: int, file: File) -> Iterator[Piece]:
    """Cut a file into at least one piece. An image that cannot be read is stored as its error."""
    name, start = file.name if isinstance(file, ImageSource) else "", 0
    try:
        stream = io.BytesIO(file.read()) if isinstance(file, ImageSource) else file
    except ImageError as error:
        yield Piece(position, 0, name, b"", {"message": error.message, "code": error.code})
        return
    if stream.seekable():
        stream.seek(0)
    for content in iter(partial(stream.read, _BYTES_PER_PIECE), b""):
        yield Piece(position, start, name, content)
        start += len(content)
    if not start:
        yield Piece(position, 0, name, b"")


@dataclass(frozen=True)
class Inputs:
    """Reads one job's files back from the store."""

    database: Database
    job: str

    def images(self) -> list[ImageSource]:
        """List the files, each of which is read only when it is needed."""
        size = func.sum(func.length(JobInputRow.content))
        listing = select(JobInputRow.position, JobInputRow.name, size).where(JobInputRow.position != OPTIONS)
        rows = self._rows(listing.group_by(JobInputRow.position, JobInputRow.name).order_by(JobInputRow.position))
        return [ImageSource(name, size, partial(self.read, position)) for position, name, size in rows]

    def read(self, position: int) -> bytes:
        """Return a whole file."""
        whole = select(JobInputRow.content, JobInputRow.error).where(JobInputRow.position == position)
        if error := (rows := self._rows(whole.order_by(JobInputRow.start)))[0].error:
            raise ImageError(**error)
        return b"".join(row.content for row in rows)

    def open(self, position: int) -> IO[bytes]:
        """Open a file that may be larger than memory, for reading and seeking."""

        def piece_at(offset: int) -> tuple[int, bytes]:
            before = (JobInputRow.position == position) & (JobInputRow.start <= offset)
            last = select(JobInputRow.start, JobInputRow.content).where(before).order_by(JobInputRow.start.desc())
            ((start, content),) = self._rows(last.limit(1))
            return start, content

        return io.BufferedReader(_Reader(piece_at, self.images()[position].size))

    def _rows(self, query: Select[*tuple[Any, ...]]) -> Sequence[Any]:
        with self.database.reading() as session:
            if rows := session.execute(query.where(JobInputRow.job_id == self.job)).all():
                return rows
        raise NotFoundError(f"The inputs of the job {self.job} have been erased.")


class _Reader(io.RawIOBase):
    """A seekable file over stored pieces, of which it holds the latest."""

    def __init__(self, piece_at: Callable[[int], tuple[int, bytes]], size: int) -> None:
        self._piece_at, self._size = piece_at, size
        self._offset, self._start, self._piece = 0, 0, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if (target := offset + (0, self._offset, self._size)[whence]) < 0:
            raise OSError(errno.EINVAL, "Invalid argument")  # As a real file does, which zipfile relies on.
        self._offset = target
        return target

    def readinto(self, buffer: Buffer, /) -> int:
        if self._offset >= self._size:
            return 0
        if not 0 <= self._offset - self._start < len(self._piece):
            self._start, self._piece = self._piece_at(self._offset)
        target = memoryview(buffer)
        content = memoryview(self._piece)[self._offset - self._start :][: len(target)]
        target[: len(content)] = content
        self._offset += len(content)
        return len(content)
