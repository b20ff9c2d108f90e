"""The store in one SQLite file, which the processes of one machine share."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import sqlalchemy
from filelock import FileLock

from curvelens.models.errors import CurvelensError, StoreError

_SECONDS_FOR_WRITERS, _SECONDS_FOR_READERS = 60, 5
# A vector is a little over 2 kB, and would have a page of the default size to itself.
_PRAGMAS = (
    "page_size = 8192",
    "journal_mode = WAL",
    "journal_size_limit = 64000000",
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",
)


class Sqlite:
    begin_reading, begin_writing = "BEGIN", "BEGIN IMMEDIATE"
    driver_error: type[Exception] = sqlite3.Error

    def __init__(self, file: Path) -> None:
        self._file, url = file, sqlalchemy.URL.create("sqlite", database=str(file))
        # Parameters are patients' names and images, which must stay out of logs.
        self.engine = sqlalchemy.create_engine(
            url, connect_args={"timeout": _SECONDS_FOR_WRITERS}, hide_parameters=True, max_overflow=-1
        )
        sqlalchemy.event.listen(self.engine, "connect", self._configure)

    def explain(self, cause: Exception) -> CurvelensError:
        if getattr(cause, "sqlite_errorname", None) in ("SQLITE_FULL", "SQLITE_IOERR_WRITE"):
            return StoreError("The store's disk is full, or takes no more writes. Nothing was changed.")
        return StoreError(f"The store {self._file} cannot be used: {cause}.")

    def wipe_log(self) -> bool:
        """False while a reader still needs the write-ahead log."""
        try:
            with closing(self.engine.raw_connection()) as connection:
                cursor = connection.cursor()
                cursor.execute(f"PRAGMA busy_timeout = {1000 * _SECONDS_FOR_READERS}")  # Writers wait meanwhile.
                try:
                    cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                    return not cursor.fetchall()[0][0]
                finally:
                    cursor.execute(f"PRAGMA busy_timeout = {1000 * _SECONDS_FOR_WRITERS}")
        except sqlite3.Error:  # The deletion itself is committed.
            return False

    @contextmanager
    def try_lock(self, name: str) -> Iterator[bool]:
        lock = FileLock(self._file.with_name(f"{name}.lock"))
        with suppress(TimeoutError):
            lock.acquire(timeout=0)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def _configure(self, connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # The driver would begin a transaction only at its first write.
        # Two processes that turn a new file to write-ahead logging at once would not wait for each other.
        with FileLock(self._file.with_suffix(".lock")):
            for pragma in _PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
