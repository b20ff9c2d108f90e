from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from curvelens.app.cli import output
from curvelens.app.cli.backend import Connected, ConnectedOnDevice, image_sources
from curvelens.app.cli.options import AsCsv, AsJson, GalleryName, ImagePaths
from curvelens.app.splitting import joined
from curvelens.serving.csv_export import Table


def classify(
    backend: ConnectedOnDevice,
    name: GalleryName,
    paths: ImagePaths,
    strictness: Annotated[float | None, Option(help="From 0 to 1. [default: the gallery's]")] = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Give each image one of the gallery's labels, or none."""
    from curvelens.app.tables import labelling_table
    from curvelens.models.validation import given_options
    from curvelens.serving.galleries.options import ClassifyOptions

    options, images = given_options(ClassifyOptions, strictness=strictness), image_sources(paths)
    answer = joined(output.with_progress(lambda some: [backend.classes.classify(name, some, options)], images))
    output.show(answer, labelling_table(answer.results), as_json=as_json, as_csv=as_csv)
    output.check_some_were_read(answer.results)


def review(backend: Connected, name: GalleryName, as_json: AsJson = False, as_csv: AsCsv = False) -> None:
    """Show each class's leave-one-out accuracy, and the photos that look mislabelled or repeated."""
    from curvelens.app.tables import advice, describe_doubt

    found = backend.classes.review(name)
    rows = [(each.label, each.examples, each.accuracy, advice(each)) for each in found.classes]
    output.show(
        found, Table(("class", "examples", "right when left out", "advice"), rows), as_json=as_json, as_csv=as_csv
    )
    if found.doubts and not (as_json or as_csv):
        doubts = [
            (each.id, backend.items.get(name, each.id).name, each.label, describe_doubt(each)) for each in found.doubts
        ]
        print()
        output.print_table(Table(("id", "image", "class", "doubt"), doubts))


def describe(
    backend: Connected,
    name: GalleryName,
    table: Annotated[Path, Argument(help="A CSV with the column `class`, and one for each attribute.")],
) -> None:
    """Add classes that have no photos, by their attributes."""
    from curvelens.app import loading
    from curvelens.models.errors import InputError

    if not (attributes := backend.items.attribute_names(name)):
        raise InputError(f"The model of {name} knows no attributes. `curvelens train zeroshot` makes one that does.")
    described = loading.descriptions(str(table), table.read_bytes(), attributes)
    print(loading.summary(backend.items.add_descriptions(name, described)))
