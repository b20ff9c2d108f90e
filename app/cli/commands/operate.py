import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from curvelens.app.cli import output
from curvelens.app.cli.backend import local_service
from curvelens.app.cli.options import AsJson, DatabaseUrl, DeviceName, Home
from curvelens.models.errors import CurvelensError, NotFoundError
from curvelens.serving.csv_export import Table

if TYPE_CHECKING:
    from curvelens.serving.service import Service

Vacuum = Annotated[
    bool, Option("--vacuum", help="Rewrite a sound SQLite store now, if an erasure left that for later.")
]

logger = logging.getLogger(__name__)


def doctor(
    as_json: AsJson = False,
    vacuum: Vacuum = False,
    home: Home = None,
    database: DatabaseUrl = None,
    device: DeviceName = None,
) -> None:
    """Check the device, the packages, the models and the store."""
    from curvelens.serving.doctor import run_checks
    from curvelens.serving.settings import Settings

    settings = Settings.load(home=home, database=database, device=device, workers=1)
    report = run_checks(settings, must_exist=bool(home or database), vacuum=vacuum)
    rows = [("ok" if each.ok else "FAULT", each.subject, each.finding) for each in report.checks]
    output.show(report, Table((), rows), as_json=as_json)
    if faults := [each.subject for each in report.checks if not each.ok]:
        raise CurvelensError(f"Look into: {', '.join(faults)}.")


def key(
    read_only: Annotated[bool, Option("--read-only", help="The key that may only read.")] = False, home: Home = None
) -> None:
    """Print the key that a server on the network asks for."""
    from curvelens.serving.api.keys import Access, key_file, own_key
    from curvelens.serving.settings import Settings

    settings = Settings.load(home=home)
    given = settings.read_only_key if read_only else settings.api_key
    access: Access = "read" if read_only else "write"
    if not given and not key_file(settings, access).exists():
        logger.warning("The data folder %s had no such key, so this one is new.", settings.home)
    print(given.get_secret_value() if given else own_key(settings, access))


def backup(
    file: Annotated[Path, Argument(help="A new file.")], home: Home = None, database: DatabaseUrl = None
) -> None:
    """Write galleries, slides, labs and added models to one file. A server may be running."""
    from curvelens.serving.service import Service
    from curvelens.serving.settings import Settings
    from curvelens.serving.store.backup import write_backup

    settings = Settings.load(home=home, database=database)
    if home or not settings.database:
        settings.check_home()
    with Service(settings) as service, output.progress() as report:
        only_models = not service.has_store and bool(service.catalogue.added_names())
        write_backup(service.database(create=only_models), service.catalogue, file, report)
        contents = _contents(service)
    print(f"Wrote {file}, {file.stat().st_size / 1e6:,.1f} MB, from a store of {contents}.")


def restore(file: Path, home: Home = None, database: DatabaseUrl = None) -> None:
    """Fill an empty store from a backup, which may come from the other kind of database."""
    from curvelens.serving.store.backup import restore_backup

    if not file.is_file():
        raise NotFoundError(f"There is no backup file {file}.")
    with local_service(home=home, database=database) as service, output.progress() as report:
        restore_backup(service.database(), service.catalogue, file, service.scratch, report)
        print(f"Restored {_contents(service)}.")


def _contents(service: Service) -> str:
    return f"{len(service.galleries.all().galleries):,} galleries and {service.slides.find().total:,} slides"
