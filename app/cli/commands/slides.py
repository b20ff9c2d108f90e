import io
import zipfile
from pathlib import Path
from typing import Annotated

import typer

from curvelens.app.cli import output
from curvelens.app.cli.backend import Commands, Connected, image_sources
from curvelens.app.cli.options import AsCsv, AsJson, ImagePaths
from curvelens.models.errors import DataError
from curvelens.serving.csv_export import Table

SlideId = Annotated[str, typer.Argument(metavar="ID", help="From `curvelens slides list`.")]

app = Commands(help="Slides that were kept for review.", no_args_is_help=True)


@app.command("list")
def list_slides(
    backend: Connected,
    search: Annotated[str, typer.Argument(help="Part of a slide's or a patient's name.")] = "",
    limit: Annotated[int, typer.Option(min=1, max=1000)] = 100,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """List the newest slides."""
    found = backend.slides.find(search, limit=limit)
    rows = [(each.id, f"{each.read_at.astimezone():%Y-%m-%d %H:%M}", each.name, each.patient) for each in found.slides]
    output.show(found, Table(("id", "read", "name", "patient"), rows), as_json=as_json, as_csv=as_csv)


@app.command()
def show(backend: Connected, slide: SlideId, as_json: AsJson = False, as_csv: AsCsv = False) -> None:
    """Show a slide's verdict after review. The CSV has a row for each cell."""
    from curvelens.app.cli.slide_output import print_diagnosis
    from curvelens.serving.malaria.reports.tables import cell_table

    kept = backend.slides.get(slide)
    if as_json or as_csv:
        output.show(kept, cell_table(kept), as_json=as_json, as_csv=as_csv)
    else:
        print_diagnosis(kept)


@app.command()
def add(backend: Connected, slide: SlideId, paths: ImagePaths) -> None:
    """Add fields to a slide."""
    from curvelens.app.cli.slide_output import print_diagnosis

    print_diagnosis(backend.slides.add_fields(slide, image_sources(paths)))


@app.command()
def report(backend: Connected, slide: SlideId, out: Annotated[Path, typer.Option(help="The HTML file.")]) -> None:
    """Write a slide's printable report."""
    out.write_bytes(backend.slide_files.report(slide).encode())
    print(f"Wrote {out}.")


@app.command()
def delete(backend: Connected, slide: SlideId) -> None:
    """Erase a slide, with its photos and corrections."""
    backend.slides.delete(slide)
    print(f"Deleted {slide}.")


@app.command()
def export_cells(backend: Connected, out: Annotated[Path, typer.Argument(help="A new folder.")]) -> None:
    """Write the cells that reviewers decided as training data, with a folder for each class."""
    if out.exists() and any(out.iterdir()):
        raise DataError(f"{out} is not empty, and a cell whose decision has changed would end in both classes.")
    with zipfile.ZipFile(io.BytesIO(backend.slide_files.corrections())) as archive:
        if not archive.namelist():
            raise DataError("Nobody has confirmed or overruled a cell of a real slide yet.")
        archive.extractall(out)
        cells = len(archive.namelist())
    print(f"Wrote {cells:,} cells to {out}.")
