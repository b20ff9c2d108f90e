"""Transactions on the SQL store, which is migrated to the current schema when it is opened."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import exc
from sqlalchemy.orm import Session

from curvelens.models.errors import BusyError, NotFoundError, StoreError
from curvelens.serving.store.sqlite import Sqlite

if TYPE_CHECKING:
    from curvelens.serving.store.postgres import Postgres

_MIGRATIONS = "curvelens.serving.store:migrations"


class Database:
    """The store, in a SQLite file or at a PostgreSQL URL. Without `create`, it must be there already."""

    def __init__(self, location: Path | str, *, create: bool = True) -> None:
        self._dialect = Sqlite(location) if isinstance(location, Path) else _postgres(location)
        try:
            with self._explained():
                if not create and not self._dialect.exists():
                    place = f"at {location}" if isinstance(location, Path) else "in this PostgreSQL database"
                    raise NotFoundError(f"There is no store {place}.")
                self._dialect.prepare(_migrate)
            self._bring_up_to_date()
        except BaseException:
            self._dialect.engine.dispose()
            raise

    def reading(self) -> AbstractContextManager[Session]:
        """Begin a read-only transaction, which sees one snapshot of the store."""
        return self._transaction(self._dialect.begin_reading)

    @contextmanager
    def writing(self, *, wait: bool = True) -> Iterator[Session]:
        """Begin a transaction that holds the write lock throughout, so that what it reads still holds at its commit.

        Without `wait`, a store that is being written or vacuumed raises a `StoreError` at once.
        """
        begin = self._dialect.begin_writing if wait else self._dialect.begin_writing_at_once
        with self._dialect.write_lock(wait=wait), self._transaction(begin) as session:
            yield session

    @contextmanager
    def erasing(self) -> Iterator[Session]:
        """Begin a write transaction that also wipes what it deletes or overwrites from a SQLite store's files.

        In a large table, stray copies of a row may stay until `finish_erasing`.
        """
        with self._dialect.write_lock():
            with self.writing() as session, self._dialect.removing_remnants(session):
                yield session
            self._dialect.wipe_log()

    def finish_erasing(self, cancelled: Callable[[], bool] = lambda: False, *, now: bool = True) -> None:
        """Do the checkpoint and VACUUM that any process's erasures deferred. Unless `now`, VACUUM only when due."""
        with self._explained():
            self._dialect.wipe_log()
            self._dialect.vacuum(cancelled, due=not now)

    def owes_vacuum(self) -> bool:
        """Say whether the file may still hold stray copies of erased rows."""
        with self._explained():
            return self._dialect.owes_vacuum()

    def check(self) -> None:
        """Raise a `StoreError` unless the store is still there, and answers."""
        self._dialect.check()
        with self.reading() as session:
            session.connection().exec_driver_sql("SELECT 1 FROM alembic_version").all()

    @contextmanager
    def try_lock(self, purpose: str, gallery_id: int) -> Iterator[bool]:
        """Try to take a lock that all processes share, and yield whether it was free. Dying releases it too."""
        with self._explained(), self._dialect.try_lock(f"{purpose}-{gallery_id}") as held:
            yield held

    def close(self) -> None:
        self._dialect.close()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Session]:
        with self._explained(), Session(self._dialect.engine, expire_on_commit=False) as session, session.begin():
            session.connection().exec_driver_sql(begin)
            yield session

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (exc.DBAPIError, self._dialect.driver_error) as error:
            raise self._dialect.explain(getattr(error, "orig", error)) from error
        except exc.TimeoutError as error:
            raise BusyError("Every connection to the store is in use. Try again in a moment.") from error

    def _bring_up_to_date(self) -> None:
        """Migrate the schema. The version is read first, so that opening a current store never waits for a writer."""
        with self.reading() as session:
            revision = MigrationContext.configure(session.connection()).get_current_revision()
        if revision != ScriptDirectory.from_config(_config()).get_current_head():
            with self.writing() as session:
                _migrate(session.connection())


def _migrate(connection: sqlalchemy.Connection) -> None:
    try:
        command.upgrade(_config(connection=connection), "head")
    except CommandError as error:
        raise StoreError("The store was written by a newer curvelens. Upgrade curvelens.") from error


def _config(**attributes: sqlalchemy.Connection) -> Config:
    config = Config(attributes=attributes)
    config.set_main_option("script_location", _MIGRATIONS)
    return config


def _postgres(url: str) -> Postgres:
    try:
        from curvelens.serving.store.postgres import Postgres
    except ModuleNotFoundError as error:
        raise StoreError("PostgreSQL needs its driver. In a checkout, run `pip install '.[postgresql]'`.") from error
    return Postgres(url)
