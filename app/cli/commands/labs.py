import logging
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from curvelens.app.cli import output
from curvelens.app.cli.backend import Commands, Connected, choose_model
from curvelens.app.cli.options import AsCsv, AsJson
from curvelens.app.cli.slide_folders import find_slides
from curvelens.serving.csv_export import Table

if TYPE_CHECKING:
    from curvelens.serving.malaria.slides.results import Lab

app = Commands(help="Labs' own false-alarm rates.", no_args_is_help=True)
logger = logging.getLogger(__name__)


@app.command()
def fit(
    backend: Connected,
    name: str,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Slides known to be negative, a folder each.")],
    model: str = "malaria",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the lab's rate even if a slide's verdict is positive.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Measure a lab's false-alarm rate, for `diagnose --lab NAME`. The slides are not kept."""
    from curvelens.serving.malaria.results import SmearOptions

    slides, ids, positive = find_slides(paths).photos, list[str](), list[str]()
    with output.progress() as tell, ExitStack() as afterwards:
        model = choose_model(backend, model)
        for folder, photos in slides.items():
            tell("Slides", len(ids), len(slides))
            slide = backend.slides.create(photos, SmearOptions(model=model, name=folder[-200:]))
            afterwards.callback(backend.slides.delete, slide.id)
            ids.append(slide.id)
            if slide.verdict == "positive":
                positive.append(output.printable(folder))
        lab = backend.labs.fit(name, ids, replace=overwrite)
    if positive:
        logger.warning("These read as positive, and raised the rate. Are they negative? %s", ", ".join(positive))
    output.show(lab, _table([lab]), as_json=as_json)


@app.command("list")
def list_labs(backend: Connected, as_json: AsJson = False, as_csv: AsCsv = False) -> None:
    """List the labs that have been fitted."""
    from curvelens.serving.malaria.slides.results import LabList

    labs = backend.labs.all()
    output.show(LabList(labs=labs), _table(labs), as_json=as_json, as_csv=as_csv)


@app.command()
def remove(backend: Connected, name: str) -> None:
    """Forget a lab. Slides that used its rate keep it."""
    backend.labs.remove(name)
    print(f"Removed {name}.")


def _table(labs: list[Lab]) -> Table:
    rows = [(lab.name, lab.slides, lab.cells, lab.flagged, 100 * lab.false_alarm_rate) for lab in labs]
    return Table(("lab", "slides", "cells", "flagged", "false_alarm_percent"), rows)
