"""Reading and ending the rows of the `jobs` table."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, delete, extract, func, select
from sqlalchemy.orm import Session

from curvelens.models.errors import NotFoundError
from curvelens.serving.jobs.results import JobEntry, State
from curvelens.serving.results import Notice
from curvelens.serving.store.tables import GalleryRow, JobInputRow, JobRow

UNFINISHED = JobRow.ended_at.is_(None)


def now() -> datetime:
    """Return the time in UTC without a zone, as the store keeps it."""
    return datetime.now(UTC).replace(tzinfo=None)


def store_clock(session: Session) -> ColumnElement[int]:
    """Return the database's time in Unix seconds. Leases use it, so the replicas' own clocks need not agree."""
    is_sqlite = session.connection().dialect.name == "sqlite"
    return extract("epoch", func.now() if is_sqlite else func.clock_timestamp())


def find_job(session: Session, job: str) -> JobRow:
    """Return a job's row, or raise `NotFoundError`."""
    if row := session.get(JobRow, job):
        return row
    raise NotFoundError(f"There is no job {job!r}. A job is erased a day after it ends, or with its gallery or slide.")


def find_gallery_id(session: Session, name: str) -> int | None:
    """Return the id of the gallery with this name, if there is one."""
    return session.scalar(select(GalleryRow.id).where(GalleryRow.name == name))


def describe[Record: JobEntry](row: JobRow, kind: type[Record]) -> Record:
    """Make the API's record of a row."""
    values: dict[str, Any] = {
        "gallery": row.gallery and row.gallery.name,
        "slide": row.slide_id,
        "created_at": row.created_at.replace(tzinfo=UTC),
        "ended_at": row.ended_at and row.ended_at.replace(tzinfo=UTC),
    }
    return kind(**values, **{name: getattr(row, name) for name in kind.model_fields if name not in values})


def end(session: Session, row: JobRow, state: State, error: Notice | None = None) -> None:
    """Give a job its final state, and delete its inputs. The session must come from `Database.erasing`."""
    row.state, row.ended_at, row.lease, row.error = state, now(), None, error.model_dump() if error else None
    session.execute(delete(JobInputRow).where(JobInputRow.job_id == row.id))
