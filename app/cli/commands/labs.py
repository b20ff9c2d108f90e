import logging
import re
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
    from curvelens.serving.malaria.labs.results import Lab

app = Commands(help="Labs' own fits and error rates.", no_args_is_help=True)
logger = logging.getLogger(__name__)


@app.command()
def fit(
    backend: Connected,
    name: str,
    slides: Annotated[
        list[str],
        typer.Argument(metavar="ID|PATH...", help="Reviewed slides from `slides list`, or folders of negative slides."),
    ],
    model: str = "malaria",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the lab even if a slide is positive with no cell confirmed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Fit a lab to its own slides, for `diagnose --lab NAME`. Slides that are read from folders are not kept."""
    from curvelens.serving.malaria.reports.wording import lab_findings
    from curvelens.serving.malaria.results import SmearOptions

    ids = [each for each in slides if re.fullmatch("[0-9a-f]{16}", each) and not Path(each).exists()]
    paths = [Path(each) for each in slides if each not in ids]
    folders, positive = find_slides(paths).photos if paths else {}, list[str]()
    with output.progress() as tell, ExitStack() as afterwards:
        model = choose_model(backend, model)
        for done, (folder, photos) in enumerate(folders.items()):
            tell("Slides", done, len(folders))
            slide = backend.slides.create(photos, SmearOptions(model=model, name=folder[-200:]))
            afterwards.callback(backend.slides.delete, slide.id)
            ids.append(slide.id)
            if slide.verdict == "positive":
                positive.append(output.printable(folder))
        lab = backend.labs.fit(name, ids, replace=overwrite)
    if positive:
        logger.warning("These read as positive, and raised the rate. Are they negative? %s", ", ".join(positive))
    output.show(lab, _table([lab]), as_json=as_json)
    if lab.validation and not as_json:
        print(*lab_findings(lab), sep="\n")


@app.command("list")
def list_labs(backend: Connected, as_json: AsJson = False, as_csv: AsCsv = False) -> None:
    """List the labs that have been fitted."""
    from curvelens.serving.malaria.labs.results import LabList

    labs = backend.labs.all()
    output.show(LabList(labs=labs), _table(labs), as_json=as_json, as_csv=as_csv)


@app.command()
def remove(backend: Connected, name: str) -> None:
    """Forget a lab. Slides that used it keep their figures."""
    backend.labs.remove(name)
    print(f"Removed {name}.")


def _table(labs: list[Lab]) -> Table:
    rows = [
        (
            *(lab.name, lab.slides, lab.cells, lab.flagged, 100 * lab.false_alarm_rate),
            lab.sensitivity and 100 * lab.sensitivity,
            bool(lab.validation and lab.validation.fit_used),
        )
        for lab in labs
    ]
    return Table(("lab", "slides", "cells", "flagged", "false_alarm_percent", "sensitivity_percent", "fit_used"), rows)
