from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from curvelens.app.cli import output
from curvelens.app.cli.backend import Commands, Connected, ConnectedOnDevice, choose_model, local_service
from curvelens.app.cli.options import AsCsv, AsJson, Home, ModelName, Overwrite
from curvelens.serving.csv_export import Table

if TYPE_CHECKING:
    from curvelens.models.bundle.catalogue import Catalogue

app = Commands(help="List, show, add and remove models.", no_args_is_help=True)


@app.command("list")
def list_models(backend: Connected, as_json: AsJson = False, as_csv: AsCsv = False) -> None:
    """List the models that can be called by name."""
    listing = backend.models()
    rows = [(each.name, each.space, each.precision, each.provider, each.card.summary) for each in listing.models]
    unusable = [(each.name, "", "", "", each.error.message) for each in listing.unusable]
    table = Table(("name", "space", "precision", "provider", "about"), [*rows, *unusable])
    output.show(listing, table, as_json=as_json, as_csv=as_csv)


@app.command()
def show(backend: ConnectedOnDevice, model: ModelName, as_json: AsJson = False) -> None:
    """Show a model's card."""
    info = backend.describe(choose_model(backend, model))
    rows = [
        ("about", info.card.summary),
        ("labels", ", ".join(info.labels)),
        ("geometry", f"{info.space}, {info.kernel} kernel, ranked by {info.metric}"),
        ("input", "{} × {} pixels".format(*info.input_size)),
        ("runs as", f"{info.precision} on {info.provider}" if info.provider else None),
        ("graph", info.graph),
        ("hash", info.hash),
        *(("limit", limit) for limit in info.card.limits),
        *(("trained on", f"{data.name}. {data.credit} {data.terms}") for data in info.card.training_data),
    ]
    output.show(info, Table(("name", info.name), [row for row in rows if row[1]]), as_json=as_json)
    for data, figures in () if as_json else info.figures.items():
        print(f"\nOn {output.printable(data)}:")
        output.print_table(output.figure_table(figures))


@app.command()
def add(bundle: Path, overwrite: Overwrite = False, home: Home = None) -> None:
    """Install a bundle under its folder's name. A running server picks it up."""
    print(f"Added {_catalogue(home).add(bundle, overwrite=overwrite).name}.")


@app.command()
def fetch(
    model: ModelName,
    folder: Annotated[Path | None, typer.Option("--from", help="Take the weights from here, not from the hub.")] = None,
    home: Home = None,
) -> None:
    """Download a model's backbone now, instead of at its first use."""
    with local_service(home=home, backbones=folder) as service:
        print(f"{service.model(choose_model(service, model)).bundle.name} is ready.")


@app.command()
def remove(name: str, home: Home = None) -> None:
    """Delete a model that was added."""
    _catalogue(home).remove(name)
    print(f"Removed {name}.")


def _catalogue(home: Path | None) -> Catalogue:
    from curvelens.models.bundle.catalogue import Catalogue
    from curvelens.serving.settings import Settings

    return Catalogue(Settings.load(home=home).folder("models"))
