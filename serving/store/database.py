"""The SQL store, brought up to date when it is opened."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol

import sqlalchemy
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import exc
from sqlalchemy.orm import Session

from curvelens.models.errors import BusyError, CurvelensError, StoreError
from curvelens.serving.store.sqlite import Sqlite

_MIGRATIONS = "curvelens.serving.store:migrations"


class _Kind(Protocol):
    """What differs between the two databases."""

    engine: sqlalchemy.Engine
    begin_reading: str
    begin_writing: str
    driver_error: type[Exception]

    def explain(self, cause: Exception) -> CurvelensError: ...

    def wipe_log(self) -> bool: ...

    def try_lock(self, name: str) -> AbstractContextManager[bool]: ...


class Database:
    """In a SQLite file, or at a PostgreSQL URL."""

    def __init__(self, location: Path | str) -> None:
        self._kind: _Kind = Sqlite(location) if isinstance(location, Path) else _postgres(location)
        self.erasure_pending = True  # A process may have been killed between a deletion and its checkpoint.
        self._migrate()

    def reading(self) -> AbstractContextManager[Session]:
        """Sees the store as it was at one moment."""
        return self._transaction(self._kind.begin_reading)

    def writing(self) -> AbstractContextManager[Session]:
        """Excludes other writers from the start, so that what it has read still holds when it commits."""
        return self._transaction(self._kind.begin_writing)

    @contextmanager
    def erasing(self) -> Iterator[Session]:
        """As `writing`, and what it deletes also leaves the write-ahead log."""
        with self.writing() as session:
            yield session
        self.finish_erasing()

    def finish_erasing(self) -> None:
        self.erasure_pending = not self._kind.wipe_log()

    @contextmanager
    def try_lock(self, job: str, gallery_id: int) -> Iterator[bool]:
        """Says whether this thread now holds it, alone among all processes. One that is killed lets go of it."""
        with self._explained(), self._kind.try_lock(f"{job}-{gallery_id}") as held:
            yield held

    def close(self) -> None:
        self._kind.engine.dispose()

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

    def _migrate(self) -> None:
        with self.writing() as session:
            config = Config(attributes={"connection": session.connection()})
            config.set_main_option("script_location", _MIGRATIONS)
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise StoreError("The store was written by a newer curvelens. Upgrade curvelens.") from error


def _postgres(url: str) -> _Kind:
    try:
        from curvelens.serving.store.postgres import Postgres
    except ModuleNotFoundError as error:
        raise StoreError("PostgreSQL needs its driver. In a checkout, run `pip install '.[postgresql]'`.") from error
    return Postgres(url)
