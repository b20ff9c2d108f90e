import logging
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from curvelens.app.cli import output
from curvelens.app.cli.backend import Connected, ConnectedOnDevice, choose_model, image_sources, read_vector_file
from curvelens.app.cli.options import AsCsv, AsJson, GalleryName, Where
from curvelens.app.splitting import joined
from curvelens.models.errors import InputError
from curvelens.serving.csv_export import Table

if TYPE_CHECKING:
    from curvelens.serving.galleries.results import Calibration, Searches

_BINS, _LONGEST_BAR = 16, 24

logger = logging.getLogger(__name__)


def search(
    backend: ConnectedOnDevice,
    name: GalleryName,
    paths: Annotated[list[Path] | None, Argument(metavar="PATH...", help="Images, folders, or one .npy file.")] = None,
    items: Annotated[list[str] | None, Option("--item", help="Search for the item with this id.")] = None,
    k: Annotated[int, Option("-k", "--k", help="Hits for each query.")] = 10,
    where: Where = None,
    combine: Annotated[bool, Option("--combine", help="All the queries show one person.")] = False,
    group: Annotated[bool, Option("--group", help="One hit for each label.")] = False,
    crop: Annotated[str | None, Option(help="left,top,right,bottom, as shares of the image.")] = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Rank a gallery's items for each query."""
    from curvelens.app.tables import hit_table
    from curvelens.models.validation import given_options
    from curvelens.serving.galleries.options import ImageSearch, Query

    if bool(paths) == bool(items):
        raise InputError("Give either images to search for, or --item.")
    options = {"k": k, "filter": where, "combine": combine, "group": group, "crop": crop and f"[{crop.strip('[]')}]"}
    if not paths:
        found = backend.search.by_query(name, given_options(Query, items=items, **options))
    elif all(path.suffix.lower() == ".npy" for path in paths):
        vectors = [vector for path in paths for vector in read_vector_file(path)]
        found = backend.search.by_query(name, given_options(Query, vectors=vectors, **options))
    elif (chosen := given_options(ImageSearch, **options)).combine:
        found = backend.search.by_images(name, image_sources(paths), chosen)
    else:
        images = image_sources(paths)
        found = joined(output.with_progress(lambda some: [backend.search.by_images(name, some, chosen)], images))
    if as_json or as_csv:
        output.show(found, hit_table(found.results), as_json=as_json, as_csv=as_csv)
    else:
        _print_hits(found)
    output.check_some_were_read(found.results)


def compare(
    backend: Connected,
    first: Path,
    second: Path,
    gallery: Annotated[str | None, Option(help="Judge by this gallery's model and cameras.")] = None,
    model: Annotated[str, Option(help="Without --gallery, the model.")] = "reid",
    as_json: AsJson = False,
) -> None:
    """Say whether two crops show the same person."""
    images = image_sources([first, second])
    answer = backend.search.compare(images, model=choose_model(backend, model), gallery=gallery)
    row = ("yes" if answer.match else "no", answer.score, answer.threshold)
    output.show(answer, Table(("match", "score", "threshold"), [row]), as_json=as_json)
    for warning in answer.warnings:
        logger.warning(output.printable(warning.message))


def calibrate(
    backend: Connected,
    name: GalleryName,
    false_match_rate: Annotated[float | None, Option(help="The chance that a search matches a stranger.")] = None,
    threshold: Annotated[float | None, Option(help="Use this score as a fixed threshold.")] = None,
    automatic: Annotated[bool, Option("--auto", help="Drop a threshold that was set by hand.")] = False,
    strictness: Annotated[float | None, Option(help='From 0 to 1: how readily a photo is "none of these".')] = None,
    method: Annotated[Literal["auto", "prototypes", "ridge"] | None, Option(help="How to classify.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a gallery's genuine and impostor scores, and set the threshold for a match."""
    from curvelens.models.validation import checked
    from curvelens.serving.galleries.options import GallerySettings

    if threshold is not None and (automatic or false_match_rate is not None):
        raise InputError("--threshold replaces the fitted threshold, so it goes with neither --auto nor a rate.")
    changes: dict[str, object] = {"false_match_rate": false_match_rate, "strictness": strictness}
    changes = {name: value for name, value in changes.items() if value is not None}
    if automatic or threshold is not None or false_match_rate is not None:
        changes["threshold"] = threshold
    if method:
        changes["method"] = None if method == "auto" else method
    if changes:
        backend.galleries.configure(name, checked(GallerySettings, changes))
    calibration = backend.galleries.calibration(name)
    if as_json:
        print(calibration.model_dump_json())
    else:
        _print_calibration(calibration)


def _print_hits(found: Searches) -> None:
    from curvelens.app.tables import hit_table, verdict
    from curvelens.serving.results import Failure

    for place, result in enumerate(found.results):
        print("\n" * bool(place) + output.printable(f"{result.name}: {verdict(result)}"))
        if not isinstance(result, Failure) and result.hits:
            table = hit_table([result])
            output.print_table(Table(table.header[1:-1], [row[1:-1] for row in table.rows]))


def _print_calibration(calibration: Calibration) -> None:
    from curvelens.app.tables import describe_calibration, score_histogram

    print(describe_calibration(calibration))
    if rows := score_histogram(calibration, _BINS):
        tallest = max(max(own, strangers) for _, own, strangers in rows)

        def bar(count: int) -> str:
            return f"{count:4} {'#' * math.ceil(_LONGEST_BAR * count / tallest)}"

        bars = [(low, bar(own), bar(strangers)) for low, own, strangers in reversed(rows)]
        print()
        output.print_table(Table(("best score from", "against its own label", "against strangers"), bars))
