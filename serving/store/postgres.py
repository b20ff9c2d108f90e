"""The store in a PostgreSQL database, which any number of machines share."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import psycopg
import sqlalchemy
from psycopg import errors
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from curvelens.models.errors import CurvelensError, InputError, LimitError, StoreError

_CONNECTION = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
_POOLED, _MORE_AT_A_PEAK = 4, 16


class Postgres:
    """An advisory lock serialises writers, as on SQLite, so that keys and revisions become visible in their order."""

    begin_reading = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
    begin_writing = "SET LOCAL lock_timeout = '60s'; SELECT pg_advisory_xact_lock(hashtext('curvelens'))"
    begin_writing_at_once = begin_writing.replace("60s", "50ms")
    driver_error: type[Exception] = psycopg.Error

    def __init__(self, url: str) -> None:
        try:
            address = sqlalchemy.make_url(url).set(drivername="postgresql+psycopg")
        except (sqlalchemy.exc.ArgumentError, ValueError) as error:
            raise InputError("The database's URL must be like postgresql://user:password@host:5432/name.") from error
        self.engine = sqlalchemy.create_engine(
            address,
            connect_args={key: value for key, value in _CONNECTION.items() if key not in address.query},
            isolation_level="READ COMMITTED",  # A writer must see what was committed while it waited for the lock.
            hide_parameters=True,
            pool_pre_ping=True,
            pool_size=_POOLED,
            max_overflow=_MORE_AT_A_PEAK,
        )

    def exists(self) -> bool:
        return sqlalchemy.inspect(self.engine).has_table("alembic_version")

    def prepare(self, migrate: Callable[[sqlalchemy.Connection], None]) -> None:
        """An empty database needs nothing but the migrations."""

    def check(self) -> None:
        """Do nothing, since the database server checks its own files."""

    def explain(self, cause: Exception) -> CurvelensError:
        """Translate a driver's error. Only its first line is kept, because the rest may quote a patient's name."""
        match cause:
            case errors.DiskFull():
                return StoreError("The store's disk is full. Nothing was changed.")
            case errors.ProgramLimitExceeded():
                return LimitError("A label or a name is too long for PostgreSQL, which takes about 2,600 bytes.")
            case errors.DataError():
                return InputError("PostgreSQL cannot hold one of the values, such as text with a NUL character.")
        return StoreError(f"The PostgreSQL store cannot be used: {str(cause).partition(chr(10))[0]}.")

    def write_lock(self, *, wait: bool = True) -> AbstractContextManager[None]:
        """Do nothing, since `begin_writing` takes the lock."""
        return nullcontext()

    def removing_remnants(self, session: Session) -> AbstractContextManager[None]:
        """The server keeps deleted rows in its files until it reuses their space, and a client cannot change that."""
        return nullcontext()

    def wipe_log(self) -> None:
        """Do nothing, since only the database server can recycle its write-ahead log."""

    def owes_vacuum(self, *, due: bool = False) -> bool:
        return False

    def vacuum(self, cancelled: Callable[[], bool], *, due: bool = False) -> None:
        """Leave vacuuming to autovacuum, and to the database's administrator."""

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def try_lock(self, name: str) -> Iterator[bool]:
        with self.engine.connect() as connection:
            try:
                held = bool(connection.scalar(select(func.pg_try_advisory_lock(func.hashtextextended(name, 0)))))
                connection.commit()
                yield held
            finally:
                connection.execute(select(func.pg_advisory_unlock_all()))
