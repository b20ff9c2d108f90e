"""The SQL store, brought up to date when it is opened."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol

import sqlalchemy
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import exc
from sqlalchemy.orm import Session

from curvelens.models.errors import BusyError, CurvelensError, NotFoundError, StoreError
from curvelens.serving.store.sqlite import Sqlite

_MIGRATIONS = "curvelens.serving.store:migrations"


class _Kind(Protocol):
    """What differs between the two databases."""

    engine: sqlalchemy.Engine
    begin_reading: str
    begin_writing: str
    driver_error: type[Exception]

    def exists(self) -> bool: ...

    def prepare(self, migrate: Callable[[sqlalchemy.Connection], None]) -> None: ...

    def check(self) -> None: ...

    def explain(self, cause: Exception) -> CurvelensError: ...

    def turn(self, *, wait: bool = True) -> AbstractContextManager[None]: ...

    def removing_remnants(self, session: Session) -> AbstractContextManager[None]: ...

    def wipe_log(self) -> None: ...

    def owes_vacuum(self, *, due: bool = False) -> bool: ...

    def vacuum(self, cancelled: Callable[[], bool], *, due: bool = False) -> None: ...

    def try_lock(self, name: str) -> AbstractContextManager[bool]: ...

    def close(self) -> None: ...


class Database:
    """The store, in a SQLite file or at a PostgreSQL URL. Without `create`, it must be there already."""

    def __init__(self, location: Path | str, *, create: bool = True) -> None:
        self._kind: _Kind = Sqlite(location) if isinstance(location, Path) else _postgres(location)
        try:
            with self._explained():
                if not create and not self._kind.exists():
                    place = f"at {location}" if isinstance(location, Path) else "in this PostgreSQL database"
                    raise NotFoundError(f"There is no store {place}.")
                self._kind.prepare(_migrate)
            self._bring_up_to_date()
        except BaseException:
            self._kind.engine.dispose()
            raise

    def reading(self) -> AbstractContextManager[Session]:
        """Sees the store as it was at one moment."""
        return self._transaction(self._kind.begin_reading)

    @contextmanager
    def writing(self, *, wait: bool = True) -> Iterator[Session]:
        """Excludes other writers from the start, so that what it has read still holds when it commits.

        Without `wait`, a SQLite store that is being written or vacuumed raises a `StoreError` at once.
        """
        with self._kind.turn(wait=wait), self._transaction(self._kind.begin_writing) as session:
            yield session

    @contextmanager
    def erasing(self) -> Iterator[Session]:
        """As `writing`, and what it deletes or overwrites also leaves a SQLite store's files.

        In a large table, stray copies of a row may stay until `finish_erasing`.
        """
        with self._kind.turn():
            with self.writing() as session, self._kind.removing_remnants(session):
                yield session
            self._kind.wipe_log()

    def finish_erasing(self, cancelled: Callable[[], bool] = lambda: False, *, now: bool = True) -> None:
        """Does what erasures left for later, in any process. Unless `now`, a VACUUM waits until it is due."""
        with self._explained():
            self._kind.wipe_log()
            self._kind.vacuum(cancelled, due=not now)

    def owes_vacuum(self) -> bool:
        """Whether the file may still hold stray copies of erased rows."""
        with self._explained():
            return self._kind.owes_vacuum()

    def check(self) -> None:
        """Raises a `StoreError` unless the store is still there, and answers."""
        self._kind.check()
        with self.reading() as session:
            session.connection().exec_driver_sql("SELECT 1 FROM alembic_version").all()

    @contextmanager
    def try_lock(self, job: str, gallery_id: int) -> Iterator[bool]:
        """Says whether this thread now holds it, alone among all processes. One that is killed lets go of it."""
        with self._explained(), self._kind.try_lock(f"{job}-{gallery_id}") as held:
            yield held

    def close(self) -> None:
        self._kind.close()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Session]:
        with self._explained(), Session(self._kind.engine, expire_on_commit=False) as session, session.begin():
            session.connection().exec_driver_sql(begin)
            yield session

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (exc.DBAPIError, self._kind.driver_error) as error:
            raise self._kind.explain(getattr(error, "orig", error)) from error
        except exc.TimeoutError as error:
            raise BusyError("Every connection to the store is in use. Try again in a moment.") from error

    def _bring_up_to_date(self) -> None:
        """It looks first, so that a command that only reads never waits for a writer."""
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


def _postgres(url: str) -> _Kind:
    try:
        from curvelens.serving.store.postgres import Postgres
    except ModuleNotFoundError as error:
        raise StoreError("PostgreSQL needs its driver. In a checkout, run `pip install '.[postgresql]'`.") from error
    return Postgres(url)
