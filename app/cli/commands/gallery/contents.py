import logging
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from curvelens.app.cli import output
from curvelens.app.cli.backend import Connected, ConnectedOnDevice, read_vector_file
from curvelens.app.cli.options import AsJson, GalleryName
from curvelens.app.splitting import parts
from curvelens.models.errors import NotFoundError

_FAILURES_NAMED = 20

logger = logging.getLogger(__name__)


def add(
    backend: ConnectedOnDevice,
    name: GalleryName,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Images, folders, CSV tables, or .npy vectors.")],
    label: Annotated[str | None, Option(help="[default: from a table, a subfolder or a Market-style name]")] = None,
    metadata: Annotated[str | None, Option(help='JSON for every item, such as {"camera": 3}.')] = None,
    as_json: AsJson = False,
) -> None:
    """Add items. Nothing is added twice, so an interrupted load is simply run again."""
    from curvelens.app import loading
    from curvelens.models.validation import given_options
    from curvelens.serving.galleries.options import Caption, VectorItem
    from curvelens.serving.galleries.results import Additions
    from curvelens.serving.results import Failure

    caption = given_options(Caption, label=label, metadata=metadata)
    arrays = [read_vector_file(path) for path in paths if path.suffix.lower() == ".npy"]
    others = [path for path in paths if path.suffix.lower() != ".npy"]
    with output.progress() as report:
        entries, notes = loading.from_paths(others, people=_holds_people(backend, name))
        if not (entries or arrays):
            raise NotFoundError(f"There are no images in {', '.join(map(str, paths))}.")
        results = loading.load(partial(backend.items.add, name), loading.overridden(entries, caption), report)
        for array in arrays:
            for part in parts(array, report, "Adding vectors"):
                items = [VectorItem(vector=row, **dict(caption)) for row in array[part]]
                results += backend.items.add_vectors(name, items)
        backend.galleries.finish_upkeep(name, report)
    if as_json:
        print(Additions(results=results).model_dump_json())
        for note in notes:
            logger.warning(output.printable(note))
    else:
        print(output.printable(loading.summary(results, notes)))
    failures = [result for result in results if isinstance(result, Failure)]
    for failure in failures[:_FAILURES_NAMED] if len(failures) < len(results) else ():
        logger.warning(output.printable(f"{failure.name}: {failure.error.message}"))
    output.check_some_were_read(results)


def relabel(
    backend: Connected,
    name: GalleryName,
    label: Annotated[str, Argument(help='The new label, or "" for none.')],
    items: Annotated[list[str], Argument(metavar="ID...")],
) -> None:
    """Give items another label."""
    from curvelens.models.validation import given_options
    from curvelens.serving.galleries.options import Caption

    for item in [backend.items.get(name, item) for item in items]:  # So that one wrong id changes nothing.
        backend.items.update(name, item.id, given_options(Caption, label=label))
    print(f"Items relabelled: {len(items):,}.")


def merge(
    backend: Connected,
    name: GalleryName,
    labels: Annotated[list[str], Argument(metavar="LABEL...")],
    into: Annotated[str, Option(help="An old label, or a new one.")],
) -> None:
    """Join labels into one, or rename a label."""
    from curvelens.models.validation import given_options
    from curvelens.serving.galleries.options import Merger

    print(f"Items relabelled: {backend.labels.merge(name, given_options(Merger, labels=labels, into=into)):,}.")


def _holds_people(backend: Connected, name: str) -> bool:
    """Say whether a gallery's model is one for re-identification. That is assumed if it is no longer installed."""
    gallery = backend.galleries.get(name)
    models = (model for model in backend.models().models if model.hash == gallery.model_hash)
    return not any(model.labels or model.attributes or model.recipe.get("task") == "fewshot" for model in models)
