import sys
from pathlib import Path
from typing import Annotated

import typer

from curvelens.app.cli import output
from curvelens.app.cli.options import Home
from curvelens.models.errors import InputError, NotFoundError
from curvelens.serving.csv_export import Table

app = typer.Typer(help="Get the public data sets from their publishers.", no_args_is_help=True)


@app.command("list")
def list_sets() -> None:
    """The sets, and their terms."""
    from curvelens.training.data.public.catalogue import SETS

    rows = [(name, each.size or "by hand", each.terms) for name, each in SETS.items()]
    output.print_table(Table(("name", "size", "terms"), rows))


@app.command()
def get(
    name: str,
    into: Annotated[Path | None, typer.Option(help="The folder of sets. [default: sets, in the data folder]")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Accept the terms without being asked.")] = False,
    mirror: Annotated[str | None, typer.Option(help="An address or a folder with the publisher's files.")] = None,
    home: Home = None,
) -> None:
    """Show a set's terms, then download it. Run again, a broken download resumes."""
    from curvelens.serving.settings import Settings
    from curvelens.training.data.public.catalogue import SETS
    from curvelens.training.data.public.fetching import fetch

    if (public := SETS.get(name := name.lower())) is None:
        raise NotFoundError(f"There is no set {name!r}. The sets are: {', '.join(SETS)}.")
    folder = (into or Settings.load(home=home).folder("sets")) / name
    print(f"{name}: {public.credit}\nTerms: {public.terms}", flush=True)
    if not folder.exists():
        if public.by_hand:
            raise InputError(public.by_hand.format(folder=folder))
        if not (yes or (sys.stdin.isatty() and typer.confirm(f"Accept these terms, and download {public.size}?"))):
            raise InputError("Nothing was downloaded. To accept the terms, pass --yes.")
        with output.progress() as report:
            fetch(public, folder, mirror, report)
    print(f"It is in {folder}.")
