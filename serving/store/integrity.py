"""Checks that a SQLite file is a whole store, before anything is written to it.

SQLite takes a missing or empty file for a new database, deletes the write-ahead log beside it, and reads missing pages
as zeros. The file itself is never opened here except by SQLite: closing any descriptor of it would drop the POSIX locks
of every connection in this process.
"""

import sqlite3
import struct
from contextlib import closing
from pathlib import Path

from curvelens.models.errors import StoreError

# From SQLite's file format.
_SMALLEST_PAGE = 512
_LOCK_BYTE = 2**30
_LOG_HEADER = struct.Struct(">16x8s8x")  # The salts.
_FRAME_HEADER = struct.Struct(">I4x8s8x")  # The page's number, and the salts.


class DamagedStoreError(StoreError):
    """The store's file is missing, cut short, corrupt or not ours."""

    @classmethod
    def of(cls, file: Path, fault: str) -> DamagedStoreError:
        return cls(
            f"The store {file} {fault}. Restore a backup into a new --home with `curvelens restore`, "
            "or move the store's files away to start with an empty one."
        )


def is_present(file: Path) -> bool:
    """Say whether there is a store, even a damaged one of which only the log or a link is left."""
    return file.exists(follow_symlinks=False) or bool(_size(_log_of(file)))


def check_length(file: Path) -> None:
    """Refuse a file that SQLite would take for a new database. It costs one `stat`."""
    if (size := _size(file)) < _SMALLEST_PAGE:
        raise DamagedStoreError.of(file, f"is cut short, to {size} bytes" if file.exists() else "is missing")


def check_whole(file: Path, timeout: float) -> None:
    """Refuse a store that lacks pages, or lacks our tables."""
    check_length(file)
    with closing(sqlite3.connect(file, timeout=timeout, isolation_level=None)) as connection:
        # A checkpoint would pad a file that is cut short with zeros, and the next start would accept it.
        connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
        connection.execute("BEGIN")  # While this reads, no other process can reset the log or shrink the file.
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_schema")}
        ((page_size, pages),) = connection.execute("SELECT * FROM pragma_page_size, pragma_page_count")
        if _lacks_pages(file, page_size, pages):
            raise DamagedStoreError.of(file, f"is cut short, to {_size(file):,} of {page_size * pages:,} bytes")
    if not {"alembic_version", "slides"} <= tables:
        raise DamagedStoreError.of(file, "has none of curvelens's tables")


def _lacks_pages(file: Path, page_size: int, pages: int) -> bool:
    """Say whether a page past the file's end is missing from the log too. SQLite never writes the lock-byte page."""
    beyond = set(range(_size(file) // page_size + 1, pages + 1)) - {_LOCK_BYTE // page_size + 1}
    return bool(beyond and beyond - _logged_pages(_log_of(file), page_size))


def _logged_pages(log: Path, page_size: int) -> set[int]:
    if (size := _size(log)) < _LOG_HEADER.size:
        return set()
    with log.open("rb", buffering=0) as frames:
        (current,), pages = _LOG_HEADER.unpack(frames.read(_LOG_HEADER.size)), set()
        for start in range(_LOG_HEADER.size, size - page_size, _FRAME_HEADER.size + page_size):
            frames.seek(start)
            page, salts = _FRAME_HEADER.unpack(frames.read(_FRAME_HEADER.size).ljust(_FRAME_HEADER.size))
            if salts != current:  # From here on, it is left over from before the log's last reset.
                break
            pages.add(page)
    return pages


def _log_of(file: Path) -> Path:
    """Return the write-ahead log's path. SQLite follows a symbolic link, and keeps the log beside its target."""
    return Path(f"{file.resolve()}-wal")


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0
