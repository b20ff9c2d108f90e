"""Reading a data set from the files, folders and tables that a user named or uploaded."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path, PurePath, PurePosixPath

from curvelens.models.errors import DataError
from curvelens.models.images.sources import find_images, is_system_file, may_be_image, readable
from curvelens.serving.datasets.columns import is_table
from curvelens.serving.datasets.file_names import is_camera, split_named
from curvelens.serving.datasets.layout import holds_folders, read_layout, some
from curvelens.serving.datasets.lookup import absolute
from curvelens.serving.datasets.samples import Dataset, Sample
from curvelens.serving.datasets.tables import apply_tables


def read_paths(paths: Sequence[Path], *, people: bool, ignore: Sequence[Path] = ()) -> Dataset[Path]:
    """Read images, folders and tables on disk, except the tables in `ignore`."""
    folders = {path: list(find_images([path])) for path in paths if path.is_dir()}
    for folder, images in folders.items():
        beside = {file for each in folders_leading_to(images, folder) for file in each.iterdir() if is_table(file)}
        images += sorted(table for table in beside - {*images, *ignore} if table.is_file())
    files = list(find_images(path for path in paths if path not in folders))
    return _read(folders, files, Path.read_bytes, people=people)


def folders_leading_to(files: Iterable[Path], root: Path) -> set[Path]:
    parents = {file.parent for file in files}
    return {root, *(each for parent in parents for each in (parent, *parent.parents) if root in each.parents)}


def read_upload(files: Mapping[PurePosixPath, Callable[[], bytes]], *, people: bool) -> Dataset[PurePosixPath]:
    """Read files by the paths that a browser sends, which start with the name of the folder that was chosen."""
    folders = defaultdict(list)
    for file in files:
        if len(file.parts) > 1 and not any(map(is_system_file, file.parts[1:-1])):
            folders[PurePosixPath(file.parts[0])].append(file)
    return _read(folders, [file for file in files if len(file.parts) == 1], lambda file: files[file](), people=people)


def _read[File: PurePath](
    folders: Mapping[File, Sequence[File]], files: Sequence[File], read: Callable[[File], bytes], *, people: bool
) -> Dataset[File]:
    def images(among: Iterable[File]) -> list[File]:
        return [file for file in among if may_be_image(file.name) and not is_table(file)]

    alone = len(files) == 1 and not folders and not is_table(files[0])
    found: Dataset[File] = Dataset()
    layout_notes, doubt = list[str](), None
    trees = {folder: images(own) for folder, own in folders.items()}
    for tree in _trees(trees, list(files) if alone else images(files), layout_notes, people=people):
        layout = read_layout(list(tree.values()), people=people)
        found.samples += [Sample(file, tree[file], *place) for file, place in zip(tree, layout.places, strict=True)]
        layout_notes, doubt = layout_notes + layout.notes, doubt or layout.doubt
    unnamed_tables = [
        file for own in folders.values() for file in own if is_table(file) and not is_system_file(file.name)
    ]
    if tables := dict.fromkeys(unnamed_tables, False) | dict.fromkeys(filter(is_table, files), True):
        apply_tables(found, tables, read, people=people)
    if any(sample.label and not sample.label_column for sample in found.samples):
        if doubt:
            raise DataError(doubt)
        found.notes += layout_notes
    return found


def _trees[File: PurePath](
    folders: Mapping[File, Sequence[File]], files: Sequence[File], notes: list[str], *, people: bool
) -> list[dict[File, str]]:
    """Group the images into trees that are each read as one folder, and name each image within its tree.

    A shell expands `photos/*` and `photos/*/*.jpg`, and both must read like `photos`. But a named folder that holds
    folders is a data set of its own, as it is when it is named alone.
    """
    trees, shared, rooted, nested = list[dict[File, str]](), dict[File, str](), {file: [file] for file in files}, []
    for folder, images in folders.items():
        names = {image: _within(image, len(folder.parts)) for image in images}
        name = readable(Path(absolute(folder).name))
        if len(folders) == 1:
            trees.append(names)
        elif split_named(name) or (people and is_camera(name)):
            rooted[folder] = list(images)
        elif holds_folders(list(names.values()), people=people):
            trees.append(names)
            nested.append(name)
        else:
            shared |= {image: f"{name}/{inner}" for image, inner in names.items()}
    depth = len(Path(os.path.commonpath(absolute(path).parent for path in rooted)).parts) if rooted else 0
    shared |= {image: _within(absolute(image), depth) for images in rooted.values() for image in images}
    if nested:
        notes.append(f"The labels are the folders in {some(nested)}. For those to be labels, name the folder above.")
    return [*trees, shared]


def _within(path: PurePath, depth: int) -> str:
    return Path(readable(Path(*path.parts[depth:]))).as_posix()
