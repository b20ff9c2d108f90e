from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from curvelens.app.cli import output
from curvelens.app.cli.backend import choose_model, connect
from curvelens.app.cli.options import AsCsv, AsJson, Home, Url
from curvelens.app.cli.slide_folders import find_slides
from curvelens.serving.spreadsheets.writing import Table

if TYPE_CHECKING:
    from curvelens.serving.slides.results import Lab

app = typer.Typer(help="Labs' own false-alarm rates.", no_args_is_help=True)


@app.command()
def fit(
    name: str,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Slides known to be negative, a folder each.")],
    model: str = "malaria",
    as_json: AsJson = False,
    url: Url = None,
    home: Home = None,
) -> None:
    """Measure a lab's false-alarm rate, for `diagnose --lab NAME`. The slides are not kept."""
    from curvelens.serving.smears.results import SmearOptions

    slides, ids = find_slides(paths).photos, list[str]()
    with connect(url, home) as backend, output.progress() as tell, ExitStack() as afterwards:
        options = SmearOptions(model=choose_model(backend, model))
        for photos in slides.values():
            tell("Slides", len(ids), len(slides))
            ids.append(backend.slides.create(photos, options).id)
            afterwards.callback(backend.slides.delete, ids[-1])
        lab = backend.labs.fit(name, ids)
    output.show(lab, _table([lab]), as_json=as_json)


@app.command("list")
def list_labs(as_json: AsJson = False, as_csv: AsCsv = False, url: Url = None, home: Home = None) -> None:
    """The labs that have been fitted."""
    from curvelens.serving.slides.results import LabList

    with connect(url, home) as backend:
        labs = backend.labs.all()
    output.show(LabList(labs=labs), _table(labs), as_json=as_json, as_csv=as_csv)


@app.command()
def remove(name: str, url: Url = None, home: Home = None) -> None:
    """Forget a lab. Slides that used its rate keep it."""
    with connect(url, home) as backend:
        backend.labs.remove(name)
    print(f"Removed {name}.")


def _table(labs: list[Lab]) -> Table:
    rows = [(lab.name, lab.slides, lab.cells, lab.flagged, 100 * lab.false_alarm_rate) for lab in labs]
    return Table(("lab", "slides", "cells", "flagged", "false_alarm_percent"), rows)
