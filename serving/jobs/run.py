"""One attempt at a job, by the process that holds the job's lease.

A lease is a random token and a deadline in the job's row. A heartbeat renews it, and any replica may take over a job
whose lease has expired. Every write to the job checks the token, so a former holder stops at its next step.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from pydantic import BaseModel
from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from curvelens.models.errors import BusyError, ConflictError, CurvelensError, NotFoundError, StoreError
from curvelens.models.images.sources import ImageSource, chunked
from curvelens.serving.jobs import rows
from curvelens.serving.jobs.inputs import OPTIONS, File, Inputs, pieces
from curvelens.serving.jobs.results import ItemFailure, State
from curvelens.serving.results import Notice
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import JobInputRow, JobRow, SlideRow

LEASE_SECONDS = 30
"""A killed process's jobs wait this long. It is 30 heartbeats, so that a busy machine does not lose its leases."""
_SECONDS_BETWEEN_HEARTBEATS = 1
_PIECES_PER_WRITE, _BYTES_PER_WRITE = 1_000, 16_000_000


class CancelledError(ConflictError):
    """Somebody cancelled the job."""

    code = "cancelled"


class SuspendedError(ConflictError):
    """This process must let go of the job, which goes on elsewhere or after a restart."""

    code = "job_suspended"


class Run:
    """What a job's function sees: its inputs, its progress callback and its checkpoint.

    `gallery` and `slide` name what the job works on. A function that makes one sets it, to be erased together with it.
    """

    def __init__(self, database: Database, row: JobRow, stopping: threading.Event) -> None:
        self.id, self.resume_from = row.id, row.resume_from
        self.gallery, self.slide = (row.gallery and row.gallery.name) or "", row.slide_id or ""
        self.counts = Counter(row.counts)
        self._database, self._lease, self._stopping = database, row.lease, stopping
        self._failures, self._progress = list(row.failures), (row.doing, row.done, row.total)
        inputs = Inputs(database, row.id)
        self.images, self.open, self._read = inputs.images, inputs.open, inputs.read

    def options[Options: BaseModel](self, kind: type[Options]) -> Options:
        """Return the options that the job was started with."""
        return kind.model_validate_json(self._read(OPTIONS))

    def report(self, doing: str, done: int, total: int) -> None:
        """Note the progress, which the next heartbeat stores. Raise if the job must stop."""
        self._progress = doing, done, total
        with self._database.reading() as session:
            if self._held(session).state == "cancelling":
                raise CancelledError(f"The job {self.id} was cancelled.")
        if self._stopping.is_set():
            raise SuspendedError(f"The server is stopping. The job {self.id} goes on when a server runs again.")

    def add_failures(self, failures: Sequence[ItemFailure]) -> None:
        """Note inputs that could not be used. They are stored at the next checkpoint, or at the end."""
        self._failures += [failure.model_dump() for failure in failures]
        self.counts.update(failed=len(failures))

    def checkpoint(self, done: int) -> None:
        """Store the counts and the failures, with the `resume_from` that a later attempt will see."""
        with self._database.writing() as session:
            self._save(row := self._held(session))
            row.resume_from = done

    def receive(self, options: BaseModel | None, files: Sequence[File]) -> None:
        """Store the job's inputs, in short transactions so that other writers get their turns."""
        encoded = options.model_dump_json(exclude_unset=True) if options else "{}"
        numbered = [(OPTIONS, ImageSource.from_bytes(encoded.encode())), *enumerate(files)]
        every = (piece for position, file in numbered for piece in pieces(position, file))
        with self._leased():
            for some in chunked(every, _PIECES_PER_WRITE, _BYTES_PER_WRITE):
                with self._database.writing() as session:
                    self._held(session)
                    session.execute(insert(JobInputRow), [{"job_id": self.id, **each._asdict()} for each in some])

    def execute[Answer](self, work: Callable[[Run], Answer], *, retry: bool) -> Answer:
        """Call `work`, and record how it ended. With `retry`, a full queue or a store error is tried again."""
        with self._leased(retry=retry):
            with self._database.writing() as session:
                if (row := self._held(session)).state != "cancelling":
                    row.state = "running"
            self.report(*self._progress)
            answer = work(self)
            self._progress = self._progress[0], self._progress[2], self._progress[2]
            self._end("done")
        return answer

    def release(self) -> None:
        """Give up the lease, so that any process may take the job at once."""
        with self._database.writing() as session:
            row = self._held(session)
            row.state = "cancelling" if row.state == "cancelling" else "queued"
            row.lease, row.lease_until = None, 0

    @contextmanager
    def _leased(self, *, retry: bool = False) -> Iterator[None]:
        """Keep the lease during the block. If the block fails, end or requeue the job."""
        over = threading.Event()
        threading.Thread(target=self._beat, args=[over], name="heartbeat", daemon=True).start()
        try:
            yield
        except Exception as error:
            with suppress(CurvelensError):  # The job is gone or the store is away, and then the lease just expires.
                if isinstance(error, SuspendedError) or (retry and isinstance(error, BusyError)):
                    self.release()
                elif isinstance(error, CancelledError):
                    self._end("cancelled")
                elif not (retry and isinstance(error, StoreError)):
                    self._end("failed", _notice(error))
            raise
        finally:
            over.set()

    def _beat(self, over: threading.Event) -> None:
        while not over.wait(_SECONDS_BETWEEN_HEARTBEATS):
            with suppress(CurvelensError), self._database.writing() as session:
                row = self._held(session)
                row.doing, row.done, row.total = self._progress
                row.lease_until = rows.store_clock(session) + LEASE_SECONDS

    def _end(self, state: State, error: Notice | None = None) -> None:
        with suppress(NotFoundError), self._database.erasing() as session:
            self._save(row := self._held(session))
            rows.end(session, row, state, error)
            if self.gallery and row.gallery_id is None:
                row.gallery_id = rows.find_gallery_id(session, self.gallery)
            if self.slide and row.slide_id is None:
                row.slide_id = session.scalar(select(SlideRow.id).where(SlideRow.id == self.slide))
            if (self.gallery or self.slide) and not (row.gallery_id or row.slide_id):  # What it made is erased already.
                session.delete(row)

    def _save(self, row: JobRow) -> None:
        row.doing, row.done, row.total = self._progress
        row.counts, row.failures = dict(self.counts), list(self._failures)

    def _held(self, session: Session) -> JobRow:
        if (row := rows.find_job(session, self.id)).lease != self._lease:
            raise SuspendedError(f"Another server has taken over the job {self.id}.")
        return row


def _notice(error: Exception) -> Notice:
    """Word a failure. An unexpected exception's message is left out, because it may quote a name."""
    if isinstance(error, CurvelensError):
        return Notice(code=error.code, message=error.message)
    return Notice(code="internal_error", message="The job failed. The server's log says why.")
