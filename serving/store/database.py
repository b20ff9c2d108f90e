"""The SQL store, brought up to date when it is opened."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy.exc import DatabaseError
from sqlalchemy.orm import Session

from curvelens.models.errors import StoreError

_SECONDS_FOR_WRITERS, _SECONDS_FOR_READERS = 60, 5
_MIGRATIONS = "curvelens.serving.store:migrations"
# A vector is a little over 2 kB, and would have a page of the default size to itself.
_PRAGMAS = (
    "page_size = 8192",
    "journal_mode = WAL",
    "journal_size_limit = 64000000",
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",
)


class Database:
    def __init__(self, file: Path) -> None:
        url = sqlalchemy.URL.create("sqlite", database=str(file))
        # Parameters are patients' names and images, which must stay out of logs.
        self._engine = sqlalchemy.create_engine(
            url, connect_args={"timeout": _SECONDS_FOR_WRITERS}, hide_parameters=True, max_overflow=-1
        )
        sqlalchemy.event.listen(self._engine, "connect", _configure)
        self.erasure_pending = True  # A process may have been killed between a deletion and its checkpoint.
        self._migrate()

    @contextmanager
    def reading(self) -> Iterator[Session]:
        """Sees the store as it was at one moment."""
        with self._transaction("BEGIN") as session:
            yield session

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """Excludes other writers from the start, so that what it has read still holds when it commits."""
        with self._transaction("BEGIN IMMEDIATE") as session:
            yield session

    @contextmanager
    def erasing(self) -> Iterator[Session]:
        """As `writing`, and what it deletes also leaves the write-ahead log."""
        with self.writing() as session:
            yield session
        self.finish_erasing()

    def finish_erasing(self) -> None:
        """Empty the log. While a reader still needs it, the erasure stays pending."""
        try:
            with closing(self._engine.raw_connection()) as connection:
                cursor = connection.cursor()
                cursor.execute(f"PRAGMA busy_timeout = {1000 * _SECONDS_FOR_READERS}")  # Writers wait meanwhile.
                try:
                    cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                    self.erasure_pending = bool(cursor.fetchall()[0][0])
                finally:
                    cursor.execute(f"PRAGMA busy_timeout = {1000 * _SECONDS_FOR_WRITERS}")
        except sqlite3.Error:  # The deletion itself is committed.
            self.erasure_pending = True

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Session]:
        try:
            with Session(self._engine, expire_on_commit=False) as session, session.begin():
                session.connection().exec_driver_sql(begin)
                yield session
        except (DatabaseError, sqlite3.DatabaseError) as error:
            cause = getattr(error, "orig", error)
            if getattr(cause, "sqlite_errorname", None) in ("SQLITE_FULL", "SQLITE_IOERR_WRITE"):
                raise StoreError("The store's disk is full, or takes no more writes. Nothing was changed.") from error
            raise StoreError(f"The store {self._engine.url.database} cannot be used: {cause}.") from error

    def _migrate(self) -> None:
        with self.writing() as session:
            config = Config(attributes={"connection": session.connection()})
            config.set_main_option("script_location", _MIGRATIONS)
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise StoreError("The store was written by a newer curvelens. Upgrade curvelens.") from error


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # The driver would begin a transaction only at its first write.
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
