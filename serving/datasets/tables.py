"""Applying tables that list images. A table's columns override what the paths say, and paths supply the rest."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PurePath

from curvelens.models.errors import DataError
from curvelens.models.images.sources import readable
from curvelens.serving.datasets.columns import image_rows, label_column
from curvelens.serving.datasets.file_names import Split, market_name, read_camera, split_named
from curvelens.serving.datasets.layout import PathInfo, read_layout, some
from curvelens.serving.datasets.lookup import PathResolver, composed, written_path
from curvelens.serving.datasets.samples import Dataset, Sample
from curvelens.serving.datasets.spreadsheets import Row

type _Listing[File] = list[tuple[Row, File | None]]


def apply_tables[File: PurePath](
    found: Dataset[File], tables: Mapping[File, bool], read: Callable[[File], bytes], *, people: bool
) -> None:
    """Update `found` in place. `tables` maps each table to whether the user named it, or it only lay in a folder."""
    listings = _without_conflicts(_listings(found, tables, read), tables, found)
    known, listed = {sample.path: sample for sample in found.samples}, list[Sample[File]]()
    has_classes = _are_classes(found.samples)
    for table, listing in listings.items():
        rows, names = [row for row, _ in listing], [str(written_path(row["path"])) for row, _ in listing]
        in_class_folders = has_classes and any(file in known for _, file in listing)
        column = label_column(readable(Path(table)), rows, people=people, in_class_folders=in_class_folders)
        samples = [
            known[file] if file in known else Sample(file or table.parent / name, name, *place)
            for (_, file), name, place in zip(listing, names, _path_infos(names, people=people), strict=True)
        ]
        if not (in_class_folders or _are_classes(samples)):
            samples = [_without_folder_label(sample, people=people) for sample in samples]
        split = None if tables[table] else split_named(table.stem)
        listed += [_as_listed(sample, row, column, split) for sample, row in zip(samples, rows, strict=True)]
        if column and in_class_folders:
            found.notes.append(f"Labels from {_names([table])}, and not from folders: {len(rows):,}.")
    paths, labels = {sample.path for sample in listed}, {sample.label for sample in listed}
    unlisted = [sample for sample in found.samples if sample.path not in paths]
    if not has_classes and paths & known.keys():
        unlisted = [each if each.label in labels else _without_folder_label(each, people=people) for each in unlisted]
    found.samples, found.tables = listed + unlisted, list(listings)


def _listings[File: PurePath](
    found: Dataset[File], tables: Mapping[File, bool], read: Callable[[File], bytes]
) -> dict[File, _Listing[File]]:
    """Return the rows and images of each table that lists images. Other tables raise only if nothing else is found."""
    resolver = PathResolver({sample.path: sample.name for sample in found.samples})
    stems = {sample.path.with_suffix("") for sample in found.samples}
    listings, faults = dict[File, _Listing[File]](), dict[File, DataError]()
    for table, named in tables.items():
        if table.suffix.lower() == ".txt" and table.with_suffix("") in stems:
            continue  # This is one image's sidecar file, with its caption or boxes.
        try:
            listings[table] = _listing(table, read(table), resolver, named=named)
        except DataError as error:
            faults[table] = error
    if faults and not (listings or found.samples):
        raise next(iter(faults.values()))
    if skipped := [table for table in faults if table.suffix.lower() != ".txt"]:
        found.notes.append(f"Passed over {_names(skipped)}. {faults[skipped[0]].message}")
    return listings


def _listing[File: PurePath](table: File, content: bytes, paths: PathResolver[File], *, named: bool) -> _Listing[File]:
    name = readable(Path(table))
    listing = [(row, paths.find(table, row.cells["path"])) for row in image_rows(name, content)]
    if not (rows_of := Counter(file for _, file in listing if file)):
        raise DataError(f"{name} names no image that exists. Its paths must start from its own folder.")
    if not named and rows_of.total() > 2 * len(rows_of):
        raise DataError(f"{name} has many rows for each image, as a table of boxes or cells has.")
    return listing


def _without_conflicts[File: PurePath](
    listings: Mapping[File, _Listing[File]], named: Mapping[File, bool], found: Dataset[File]
) -> dict[File, _Listing[File]]:
    """Where several tables list the same images, keep only those that the user named."""
    files = {table: {file for _, file in listing if file} for table, listing in listings.items()}
    tables_with = Counter(file for own in files.values() for file in own)
    conflicting = [table for table, own in files.items() if any(tables_with[file] > 1 for file in own)]
    if unnamed := [table for table in conflicting if not named[table]]:
        cause = f"Several tables list the same images: {_names(conflicting)}."
        if unnamed == conflicting and not _are_classes(found.samples):
            raise DataError(f"{cause} Name one.")
        found.notes.append(f"Passed over {_names(unnamed)}. {cause}")
    return {table: listing for table, listing in listings.items() if table not in unnamed}


def _path_infos(names: list[str], *, people: bool) -> list[PathInfo]:
    """Interpret a table's paths. Splits are kept only if every path has one, and they are not all the same."""
    places = read_layout(names, people=people).places
    splits = {place.split for place in places}
    return places if len(splits) > 1 and None not in splits else [place._replace(split=None) for place in places]


def _names(tables: Iterable[PurePath]) -> str:
    return some(readable(Path(table.name)) for table in tables)


def _are_classes[File: PurePath](samples: Iterable[Sample[File]]) -> bool:
    """Say whether the samples have several labels. Beside a table, a single folder such as `images/` is no class."""
    return len({sample.label for sample in samples} - {None}) > 1


def _without_folder_label[File: PurePath](sample: Sample[File], *, people: bool) -> Sample[File]:
    market = market_name(sample.path.name) if people else None
    return replace(sample, label=market.person if market else None)


def _as_listed[File: PurePath](sample: Sample[File], row: Row, column: str | None, split: Split | None) -> Sample[File]:
    label = composed(" ".join(row.cells[column].split())) or None if column else sample.label
    return Sample(
        path=sample.path,
        name=str(written_path(row["path"])),
        label=label,
        split=split_named(row.cells.get("split", "")) or split or sample.split,
        camera=read_camera(row["camera"]) if row.cells.get("camera") else sample.camera,
        junk=sample.junk and label in (None, "-1"),
        row=row,
        label_column=column,
    )
