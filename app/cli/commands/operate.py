from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from curvelens.app.cli import output
from curvelens.app.cli.options import AsJson, DatabaseUrl, DeviceName, Home
from curvelens.models.errors import CurvelensError
from curvelens.serving.spreadsheets.writing import Table


def doctor(as_json: AsJson = False, home: Home = None, database: DatabaseUrl = None, device: DeviceName = None) -> None:
    """Check the device, the packages, the models and the store."""
    from curvelens.serving.checkup import check_up
    from curvelens.serving.settings import Settings

    checkup = check_up(Settings.load(home=home, database=database, device=device, workers=1))
    rows = [("ok" if each.ok else "FAULT", each.subject, each.finding) for each in checkup.checks]
    output.show(checkup, Table((), rows), as_json=as_json)
    if faults := [each.subject for each in checkup.checks if not each.ok]:
        raise CurvelensError(f"Look into: {', '.join(faults)}.")


def key(
    read_only: Annotated[bool, Option("--read-only", help="The key that may only read.")] = False, home: Home = None
) -> None:
    """Print the key that a server on the network asks for."""
    from curvelens.serving.keys import own_key
    from curvelens.serving.settings import Settings

    settings = Settings.load(home=home)
    given = settings.read_only_key if read_only else settings.api_key
    print(given.get_secret_value() if given else own_key(settings, "read" if read_only else "write"))


def backup(
    file: Annotated[Path, Argument(help="A new file.")], home: Home = None, database: DatabaseUrl = None
) -> None:
    """Write galleries, slides, labs and added models to one file. A server may be running."""
    from curvelens.serving.service import Service
    from curvelens.serving.settings import Settings
    from curvelens.serving.store.backup import write_backup

    with Service(Settings.load(home=home, database=database)) as service, output.progress() as report:
        write_backup(service.database(), service.catalogue, file, report)
    print(f"Wrote {file}, {file.stat().st_size / 1e6:,.1f} MB.")


def restore(file: Path, home: Home = None, database: DatabaseUrl = None) -> None:
    """Fill an empty store from a backup, which may come from the other kind of database."""
    from curvelens.serving.service import Service
    from curvelens.serving.settings import Settings
    from curvelens.serving.store.backup import restore_backup

    with Service(Settings.load(home=home, database=database)) as service, output.progress() as report:
        restore_backup(service.database(), service.catalogue, file, service.scratch, report)
        print(
            f"Restored {len(service.galleries.all().galleries):,} galleries and {service.slides.find().total:,} slides."
        )
