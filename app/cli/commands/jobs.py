"""The `jobs` commands."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from curvelens.app.cli import output
from curvelens.app.cli.backend import Commands, Connected, ConnectedOnDevice
from curvelens.app.cli.options import AsCsv, AsJson
from curvelens.models.errors import CurvelensError
from curvelens.serving.csv_export import Table

if TYPE_CHECKING:
    from curvelens.serving.jobs.results import Job, JobEntry

JobId = Annotated[str, Argument(metavar="ID", help="From `curvelens jobs list`.")]

app = Commands(help="Long work in the background: loads, imports, downloads and slides.", no_args_is_help=True)


@app.command("list")
def list_jobs(
    backend: Connected,
    unfinished: Annotated[bool, Option("--unfinished", help="Leave out the jobs that have ended.")] = False,
    limit: Annotated[int, Option(min=1, max=1000)] = 100,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """List the newest jobs. One that has ended is listed for a day."""
    found = backend.jobs.find(unfinished=unfinished, limit=limit)
    output.show(found, _table(found.jobs), as_json=as_json, as_csv=as_csv)


@app.command()
def show(backend: Connected, job: JobId, as_json: AsJson = False) -> None:
    """Show a job's progress, and the images that it could not use."""
    _show(backend.jobs.get(job), as_json)


@app.command()
def wait(backend: ConnectedOnDevice, job: JobId, as_json: AsJson = False) -> None:
    """Wait until a job ends. Without --url, this process runs queued jobs meanwhile."""
    with output.progress() as report:
        ended = backend.jobs.wait(job, report)
    _show(ended, as_json)
    if ended.state != "done":
        raise CurvelensError(output.printable(ended.error.message) if ended.error else "The job was cancelled.")


@app.command()
def cancel(backend: Connected, job: JobId, as_json: AsJson = False) -> None:
    """Cancel a job, and erase its inputs. Images that it has already added to a gallery stay."""
    _show(backend.jobs.cancel(job), as_json)


def _show(job: Job, as_json: bool) -> None:
    output.show(job, _table([job]), as_json=as_json)
    for failure in () if as_json else job.failures:
        print(output.printable(f"{failure.name}: {failure.error.message}"))


def _table(jobs: Sequence[JobEntry]) -> Table:
    def outcome(job: JobEntry) -> str:
        counts = (f"{count:,} {what}" for what, count in job.counts.items() if count)
        return job.error.message if job.error else ", ".join(counts)

    rows = [(job.id, job.kind, job.gallery or job.slide, job.state, job.done, job.total, outcome(job)) for job in jobs]
    return Table(("id", "kind", "for", "state", "done", "total", "outcome"), rows)
