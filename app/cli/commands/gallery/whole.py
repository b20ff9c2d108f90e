import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from curvelens.app.cli import output
from curvelens.app.cli.backend import Connected, ConnectedOnDevice, choose_model
from curvelens.app.cli.options import AsCsv, AsJson, GalleryName, ModelName, Where
from curvelens.models.errors import InputError
from curvelens.models.files import atomic_write
from curvelens.serving.csv_export import Table

if TYPE_CHECKING:
    from curvelens.serving.galleries.results import Gallery


def create(
    backend: Connected,
    name: GalleryName,
    model: Annotated[str, Option(help="reid for people, fewshot for other things, or any name or bundle.")] = "reid",
    as_json: AsJson = False,
) -> None:
    """Make an empty gallery."""
    gallery = backend.galleries.create(name, choose_model(backend, model))
    output.show(gallery, gallery_table([gallery]), as_json=as_json)


def remove(
    backend: Connected,
    name: GalleryName,
    label: Annotated[str | None, Option(help="Erase only this label's items.")] = None,
    items: Annotated[list[str] | None, Option("--item", help="Erase only the item with this id.")] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask before erasing a whole gallery.")] = False,
) -> None:
    """Erase a gallery, a label or items, with their images and vectors."""
    if label is not None and items:
        raise InputError("Give --label or --item, not both.")
    if label is not None:
        print(f"Items erased: {backend.labels.delete(name, label):,}.")
    elif items:
        print(f"Items erased: {backend.items.delete(name, items):,}.")
    else:
        if (size := backend.galleries.get(name).size) and sys.stdin.isatty() and not yes:
            typer.confirm(f"Erase {name} and its {size:,} items?", abort=True)
        backend.galleries.delete(name)
        print(f"Erased {name}.")


def reembed(backend: ConnectedOnDevice, name: GalleryName, model: ModelName) -> None:
    """Embed a gallery's stored images with another model. If it is interrupted, run it again to resume."""
    with output.progress() as report:
        backend.galleries.reembed(name, choose_model(backend, model), report)
        backend.galleries.finish_upkeep(name, report)
        gallery = backend.galleries.get(name)
    output.print_table(gallery_table([gallery]))


def export(backend: Connected, name: GalleryName, archive: Annotated[Path, Argument(help="A new ZIP file.")]) -> None:
    """Write a gallery, with its images and its model, as one archive."""
    if archive.exists():
        raise InputError(f"{archive} exists. Name a new file.")
    with output.progress() as report, atomic_write(archive, private=True) as draft, draft.open("wb") as file:
        backend.galleries.export_archive(name, file, report)
    print(f"Wrote {archive}.")


def import_(
    backend: Connected,
    archive: Annotated[Path, Argument(help="From `gallery export`.")],
    name: Annotated[str | None, Argument(help="[default: the name in the archive]")] = None,
) -> None:
    """Make a gallery from an archive: all of it, or nothing."""
    with output.progress() as report, archive.open("rb") as file:
        name = backend.galleries.import_archive(name, file, report).name
        backend.galleries.finish_upkeep(name, report)
        gallery = backend.galleries.get(name)
    output.print_table(gallery_table([gallery]))


def list_(
    backend: Connected,
    name: Annotated[str | None, Argument(help="List this gallery's items. [default: list the galleries]")] = None,
    labels: Annotated[bool, Option("--labels", help="List its labels instead.")] = False,
    label: Annotated[str | None, Option(help="Only this label's items.")] = None,
    where: Where = None,
    limit: int = 100,
    offset: int = 0,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """List the galleries, or one gallery's items or labels."""
    from curvelens.app.tables import item_table
    from curvelens.models.validation import given_options
    from curvelens.serving.galleries.options import ItemPaging, LabelPaging

    if name is None:
        listing = backend.galleries.all()
        output.show(listing, gallery_table(listing.galleries), as_json=as_json, as_csv=as_csv)
    elif labels:
        found = backend.labels.page(name, given_options(LabelPaging, limit=limit, offset=offset, search=label))
        table = Table(("label", "items"), [(each.label, each.size) for each in found.labels])
        output.show(found, table, as_json=as_json, as_csv=as_csv)
        _say_what_is_left(found.total, offset + len(found.labels))
    else:
        paging = given_options(ItemPaging, limit=limit, offset=offset, label=label, filter=where)
        page = backend.items.page(name, paging)
        output.show(page, item_table(page.items), as_json=as_json, as_csv=as_csv)
        _say_what_is_left(page.total, offset + len(page.items))


def gallery_table(galleries: list[Gallery]) -> Table:
    from curvelens.app.tables import describe_index

    rows = [(each.name, each.model, each.size, describe_index(each.index)) for each in galleries]
    return Table(("name", "model", "items", "search"), rows)


def _say_what_is_left(total: int, shown: int) -> None:
    if total > shown:
        print(f"{total - shown:,} more. Go on with --offset {shown}.", file=sys.stderr)
