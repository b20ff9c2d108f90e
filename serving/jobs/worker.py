"""The thread that claims queued jobs, takes over abandoned ones, and erases those that have expired."""

import logging
import secrets
import threading
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

from sqlalchemy import Select, delete, exists, select
from sqlalchemy.orm import Session

from curvelens.models.errors import CurvelensError
from curvelens.serving.jobs import rows
from curvelens.serving.jobs.kinds import KINDS, Work
from curvelens.serving.jobs.run import LEASE_SECONDS, Run
from curvelens.serving.results import Notice
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import JobRow

if TYPE_CHECKING:
    from curvelens.serving.service import Service

_JOBS_AT_ONCE = 2
"""In each process, so that a slide need not wait for an hour's re-embedding. They share the scheduler's threads."""
_MOST_TAKEOVERS = 3
"""A job that has been abandoned this often is probably what kills its servers."""
_KEPT_FOR = timedelta(days=1)
_SECONDS_BETWEEN_POLLS = 1

logger = logging.getLogger(__name__)


class Worker:
    """Runs jobs in this process. It polls the store, and so also sees the jobs that other processes start."""

    def __init__(self, service: Service, database: Database) -> None:
        self._service, self._database = service, database
        self.stopping, self._woken = threading.Event(), threading.Event()
        self._changed = threading.Condition()
        self._running: set[str] = set()
        self._claimed: list[threading.Thread] = []
        self._polling = threading.Thread(target=self._poll, name="jobs", daemon=True)

    def wake(self) -> None:
        """Look for work now, and keep looking until `close`."""
        with self._changed:
            if self._polling.ident is None:
                self._polling.start()
        self._woken.set()

    def close(self) -> None:
        """Stop each running job at its next step, and requeue it."""
        self.stopping.set()
        self._woken.set()
        if self._polling.ident:
            self._polling.join()
        for thread in self._claimed:
            thread.join()
        with self._changed:
            self._changed.wait_for(lambda: not self._running)

    def lease(self, session: Session, row: JobRow) -> Run:
        """Give this process a job's lease."""
        row.lease, row.lease_until = secrets.token_hex(8), rows.store_clock(session) + LEASE_SECONDS
        session.flush()
        return Run(self._database, row, self.stopping)

    def execute[Answer](self, run: Run, work: Work[Answer], *, retry: bool = False) -> Answer:
        """Run a leased job on the calling thread."""
        self._running.add(run.id)
        try:
            return run.execute(partial(work, self._service), retry=retry)
        finally:
            with self._changed:
                self._running.discard(run.id)
                self._changed.notify_all()

    def _poll(self) -> None:
        while not self.stopping.is_set():
            self._woken.clear()
            _logging_faults(self._erase_expired)
            _logging_faults(self._claim_what_fits)
            self._woken.wait(_SECONDS_BETWEEN_POLLS)

    def _claim_what_fits(self) -> None:
        self._claimed = [thread for thread in self._claimed if thread.is_alive()]
        while len(self._claimed) < _JOBS_AT_ONCE and not self.stopping.is_set():
            with self._database.reading() as session:
                if (seen := session.scalar(self._claimable(session))) is None:
                    return
            if seen.state == "queued" or (seen.state == "running" and seen.takeovers < _MOST_TAKEOVERS):
                self._claim(seen)
            else:
                self._end_abandoned(seen)

    def _claimable(self, session: Session) -> Select[JobRow]:
        """Select the oldest job that nobody holds. A kind that only a newer replica knows is left to it."""
        free = JobRow.lease_until < rows.store_clock(session)
        known = JobRow.kind.in_([work.__name__ for work in KINDS])
        elsewhere = JobRow.id.not_in(list(self._running))
        return select(JobRow).where(rows.UNFINISHED, free, known, elsewhere).order_by(JobRow.created_at).limit(1)

    def _claim(self, seen: JobRow) -> None:
        # A long write delays heartbeats too, so a takeover must not queue up behind one and get in first.
        with self._database.writing(wait=not seen.lease) as session:
            row = session.scalar(self._claimable(session).where(JobRow.id == seen.id, JobRow.state == seen.state))
            if row is None:
                return
            row.takeovers, row.state = row.takeovers + bool(row.lease), "running"
            run, retry = self.lease(session, row), row.takeovers < _MOST_TAKEOVERS
        work = next(work for work in KINDS if work.__name__ == seen.kind)
        thread = threading.Thread(target=self._work, args=[run, work, retry], name="job", daemon=True)
        self._claimed.append(thread)
        thread.start()

    def _work(self, run: Run, work: Work[object], retry: bool) -> None:
        try:
            self.execute(run, work, retry=retry)
            self._woken.set()
        except CurvelensError:
            pass  # It is recorded in the job.
        except Exception:
            logger.exception("A job failed.")

    def _end_abandoned(self, seen: JobRow) -> None:
        with self._database.erasing() as session:
            row = session.scalar(self._claimable(session).where(JobRow.id == seen.id, JobRow.state == seen.state))
            if row and row.state == "cancelling":
                rows.end(session, row, "cancelled")
            elif row:
                when = "while it received this job" if row.state == "receiving" else "each time that it ran this job"
                rows.end(session, row, "failed", Notice(code="interrupted", message=f"The server stopped {when}."))

    def _erase_expired(self) -> None:
        expired = JobRow.ended_at < rows.now() - _KEPT_FOR
        with self._database.reading() as session:
            if not session.scalar(select(exists().where(expired))):
                return
        with self._database.erasing() as session:
            session.execute(delete(JobRow).where(expired))


def _logging_faults(step: Callable[[], None]) -> None:
    """Take a step of the poll, which tries again in a second. Maintenance already warns of a store that is away."""
    try:
        step()
    except CurvelensError as error:
        logger.debug("Polling for jobs failed. %s", error.message)
    except Exception:
        logger.exception("Polling for jobs failed.")
