"""The store in one SQLite file, which the processes of one machine share."""

import logging
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import cast

import sqlalchemy
from filelock import FileLock, Timeout
from sqlalchemy.orm import Session

from curvelens.models.errors import CurvelensError, StoreError
from curvelens.serving.store import integrity, remnants
from curvelens.serving.store.integrity import DamagedStoreError

_SECONDS_FOR_WRITERS, _SECONDS_FOR_READERS, _SECONDS_BETWEEN_TRIES = 60, 5, 0.002
_PAGE_SIZE = 8192  # A vector is a little over 2 kB, and would have a page of the default size to itself.
_PRAGMAS = (
    "journal_mode = WAL",
    "journal_size_limit = 64000000",
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",
)
_MOST_BYTES_AT_CLOSE = 100e6
"""A store up to this size is vacuumed when it is closed, which takes about a second."""
_BYTES_FOR_A_SECONDS_DELAY = 1e6
"""A server defers a VACUUM for about a hundred times as long as it takes, so that one covers many erasures."""
_STEPS_BETWEEN_CANCEL_CHECKS = 10_000

logger = logging.getLogger(__name__)


def has_wal_reset_bug(version: tuple[int, int, int]) -> bool:
    """Say whether this SQLite can lose commits when a checkpoint meets a write. Two older branches were fixed too."""
    return version < {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}.get(version[:2], (3, 51, 3))


class Sqlite:
    """Every write and every checkpoint holds one file lock, which avoids the WAL-reset bug in any version of SQLite."""

    begin_reading, begin_writing = "BEGIN", "BEGIN IMMEDIATE"
    begin_writing_at_once = begin_writing  # It is `write_lock` that waits.
    driver_error: type[Exception] = sqlite3.Error

    def __init__(self, file: Path) -> None:
        self._file, self._has_erased = file, False
        self._write_lock = FileLock(file.with_suffix(".writing.lock"), poll_interval=_SECONDS_BETWEEN_TRIES)
        # This marker exists from before an erasure commits until the log is wiped, so that any process can wipe it.
        self._unwiped = file.with_suffix(".unwiped")
        self.engine = _engine(file, max_overflow=-1)
        sqlalchemy.event.listen(self.engine, "do_connect", lambda *_: self.check())
        sqlalchemy.event.listen(self.engine, "connect", self._configure)
        sqlalchemy.event.listen(self.engine, "close", self._before_closing)

    def exists(self) -> bool:
        return integrity.is_present(self._file)

    def prepare(self, migrate: Callable[[sqlalchemy.Connection], None]) -> None:
        """Create the file if there is none, and refuse one that is damaged."""
        with self._opening():
            if not self.exists():
                self._create(migrate)
        integrity.check_whole(self._file, _SECONDS_FOR_WRITERS)

    def check(self) -> None:
        integrity.check_length(self._file)

    def explain(self, cause: Exception) -> CurvelensError:
        name = str(getattr(cause, "sqlite_errorname", None))
        if name in ("SQLITE_FULL", "SQLITE_IOERR_WRITE"):
            return StoreError("The store's disk is full, or takes no more writes. Nothing was changed.")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return DamagedStoreError.of(self._file, f"is damaged or cut short ({cause})")
        return StoreError(f"The store {self._file} cannot be used: {cause}.")

    @contextmanager
    def write_lock(self, *, wait: bool = True) -> Iterator[None]:
        """Hold the write lock. It waits a minute for other writers, and for a VACUUM as long as that takes."""
        while not self._acquire_write_lock(_SECONDS_FOR_WRITERS if wait else 0):
            with self.try_lock("vacuum") as no_vacuum:
                if no_vacuum or not wait:
                    raise StoreError("Another writer holds the store. Try again in a moment.")
        try:
            yield
        finally:
            self._write_lock.release()

    @contextmanager
    def removing_remnants(self, session: Session) -> Iterator[None]:
        connection = cast(sqlite3.Connection, session.connection().connection.driver_connection)
        with remnants.tables_erased_from(connection) as tables:
            yield
            session.flush()
        remnants.remove_from(connection, tables)
        self._unwiped.touch()
        self._has_erased = True

    def wipe_log(self) -> None:
        """Empty the write-ahead log after an erasure, unless a reader still needs it."""
        if not self._unwiped.exists():
            return
        # A failure leaves it for later: the erasure itself is committed.
        with suppress(sqlite3.Error), self.write_lock(), self._connection() as connection:
            connection.execute(f"PRAGMA busy_timeout = {1000 * _SECONDS_FOR_READERS}")  # Writers wait meanwhile.
            try:
                ((blocked, _, _),) = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                connection.execute(f"PRAGMA busy_timeout = {1000 * _SECONDS_FOR_WRITERS}")
            if not blocked:
                self._unwiped.unlink(missing_ok=True)

    def owes_vacuum(self, *, due: bool = False) -> bool:
        with self._connection() as connection:
            seconds = remnants.seconds_owed(connection)
        return seconds is not None and (not due or seconds >= self._size() / _BYTES_FOR_A_SECONDS_DELAY)

    def vacuum(self, cancelled: Callable[[], bool], *, due: bool = False) -> None:
        """Rewrite the file if an erasure left a VACUUM pending. Readers go on meanwhile, and writers wait."""
        if not self.owes_vacuum(due=due):
            return
        with self.write_lock(), self.try_lock("vacuum"), self._connection() as connection:
            if not self.owes_vacuum(due=due):  # Another process has just done it.
                return
            remnants.owe_from_now(connection)  # This delays the next attempt, should this one fail or be killed.
            self._check_room()
            if self._size() > _MOST_BYTES_AT_CLOSE:
                logger.info("Rewriting the store, to clear it of what was erased. Writes wait meanwhile.")
            self._unwiped.touch()
            connection.set_progress_handler(cancelled, _STEPS_BETWEEN_CANCEL_CHECKS)
            try:
                remnants.vacuum(connection)
            except sqlite3.Error:
                if not cancelled():
                    raise
            finally:
                connection.set_progress_handler(None, 0)
                self.wipe_log()

    @contextmanager
    def try_lock(self, name: str) -> Iterator[bool]:
        lock = FileLock(self._file.with_name(f"{name}.lock"))
        with suppress(TimeoutError):
            lock.acquire(timeout=0)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def close(self) -> None:
        if self._has_erased:
            self._has_erased = False
            self._finish_erasing()
        with suppress(OSError):  # Whoever holds the lock has the file open, and so will checkpoint it later.
            self._write_lock.acquire(timeout=0)
        try:
            self.engine.dispose()
        finally:
            self._write_lock.release()

    def _finish_erasing(self) -> None:
        with suppress(sqlite3.Error, CurvelensError, OSError):  # If it fails, a server or `doctor` does it later.
            if self._size() <= _MOST_BYTES_AT_CLOSE:
                self.vacuum(lambda: False)
        with suppress(sqlite3.Error, CurvelensError, OSError):
            if self.owes_vacuum():
                logger.info(
                    "Stray copies of what was erased may stay in the store's file until it is rewritten. "
                    "A running server does that by itself, and `curvelens doctor --vacuum` does it now."
                )

    def _create(self, migrate: Callable[[sqlalchemy.Connection], None]) -> None:
        """Create the file atomically with its tables, so that a file without them is always a damaged one."""
        draft = self._file.with_suffix(".draft")
        for suffix in ("", "-journal", "-wal", "-shm"):  # A process that was killed here may have left these.
            Path(f"{draft}{suffix}").unlink(missing_ok=True)
        draft.touch(0o600)
        with _engine(draft, poolclass=sqlalchemy.NullPool).connect() as connection:
            for statement in (f"PRAGMA page_size = {_PAGE_SIZE}", self.begin_writing):
                connection.exec_driver_sql(statement)
            migrate(connection)
            connection.exec_driver_sql(f"PRAGMA user_version = {remnants.NONE_OWED}")
            connection.commit()
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        draft.replace(self._file)

    def _check_room(self) -> None:
        """Check the free disk space. A VACUUM writes the store once to a temporary file, and once more to the log."""
        needed, free = 2 * self._size(), shutil.disk_usage(self._file.parent).free
        if needed > free:
            raise StoreError(
                f"Rewriting the store after an erasure needs {needed / 1e6:,.0f} MB of free disk, "
                f"and there are {free / 1e6:,.0f}."
            )

    def _size(self) -> int:
        return self._file.stat().st_size

    def _acquire_write_lock(self, seconds: float) -> bool:
        try:
            self._write_lock.acquire(seconds)
        except Timeout:
            return False
        return True

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with closing(self.engine.raw_connection()) as pooled:
            yield cast(sqlite3.Connection, pooled.driver_connection)

    def _opening(self) -> FileLock:
        return FileLock(self._file.with_suffix(".lock"))

    def _configure(self, connection: sqlite3.Connection, _: object) -> None:
        # Two processes that turn a file to write-ahead logging at once would not wait for each other.
        with self._opening():
            for pragma in _PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")

    def _before_closing(self, connection: sqlite3.Connection, _: object) -> None:
        """Stop the last connection from making a checkpoint as it closes, unless this thread holds the write lock."""
        connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, not self._write_lock.is_locked)


def _engine(file: Path, **pool: object) -> sqlalchemy.Engine:
    return sqlalchemy.create_engine(
        sqlalchemy.URL.create("sqlite", database=str(file)),
        # By itself, the driver would begin a transaction only at its first write.
        connect_args={"timeout": _SECONDS_FOR_WRITERS, "isolation_level": None},
        hide_parameters=True,  # They are patients' names and images, which must stay out of logs.
        **pool,
    )
