"""Inferring each image's label, split and camera from the folders that it lies in."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from curvelens.serving.datasets.file_names import Camera, Split, camera_in, is_camera, market_name, split_named
from curvelens.serving.datasets.lookup import composed

_MOST_NAMED = 3


class PathInfo(NamedTuple):
    """The label, split and camera of one path. `junk` marks Market-1501's person −1, which evaluation leaves out."""

    label: str | None = None
    split: Split | None = None
    camera: Camera | None = None
    junk: bool = False


@dataclass
class Layout:
    """A `PathInfo` for each image, and notes for the user. `doubt` says why the labels are ambiguous, if they are."""

    places: list[PathInfo] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubt: str | None = None


@dataclass
class _Folder:
    """A folder of images. `rest` is the part of its `path` not yet interpreted; in the end it starts with the label."""

    path: list[str]
    rest: list[str]
    files: list[str]
    split: Split | None = None


type _Branches = Mapping[str, Sequence[_Folder]]


def read_layout(names: Sequence[str], *, people: bool) -> Layout:
    """Interpret relative paths. The label is the first folder that is not a split, a camera or a wrapper of the rest.

    Without `people`, no folder is a camera and no file has a Market-style name.
    """
    folders, layout = _folders(names, people=people), Layout()
    _strip_wrappers_and_splits(list(folders.values()), layout, people=people)
    labelled = _branches(folders.values())
    _read_below_labels(labelled, layout, people=people)
    multi_person = {label for label, own in labelled.items() if people and _people_in(own) > 1}

    def place(name: str) -> PathInfo:
        parent, _, file = name.rpartition("/")
        folder = folders[parent]
        label = folder.rest[0] if folder.rest else None
        if not people:
            return PathInfo(label, folder.split)
        if market := market_name(file):
            if label is None or label in multi_person:
                return PathInfo(market.person, folder.split, market.camera, market.junk)
            return PathInfo(label, folder.split, market.camera)
        cameras = (camera_in(part) for part in (file, *reversed(folder.path)) if part != label)
        return PathInfo(label, folder.split, next((camera for camera in cameras if camera is not None), None))

    layout.places = list(map(place, names))
    return layout


def holds_folders(names: Sequence[str], *, people: bool) -> bool:
    """Say whether the images of one folder lie in folders that can be labels, and not in the folder itself."""
    return _is_nested(list(_folders(names, people=people).values()), 0)


def some(names: Iterable[str]) -> str:
    """List the first few names, for a message."""
    every = sorted(names)
    return ", ".join(every[:_MOST_NAMED]) + f" and {len(every) - _MOST_NAMED:,} more" * (len(every) > _MOST_NAMED)


def _folders(names: Iterable[str], *, people: bool) -> dict[str, _Folder]:
    folders: dict[str, _Folder] = {}
    for name in names:
        parent, _, file = name.rpartition("/")
        if parent not in folders:
            path = [composed(part) for part in parent.split("/") if part]
            # Unpacking an archive often doubles a folder. The last is kept: CIFAR-100 has `train/train/`.
            rest = [part for at, part in enumerate(path) if part not in path[at + 1 : -1][:1]]
            folders[parent] = _Folder(path, _without_cameras(rest) if people else rest, [])
        folders[parent].files.append(file)
    return folders


def _without_cameras(path: list[str]) -> list[str]:
    """Drop the camera folders from a path. `cam3` always is one, but `c3` only if another folder can be the label."""
    has_label = any(not (is_camera(part) or split_named(part)) for part in path)
    return [part for part in path if not (is_camera(part) and (has_label or part.lower().startswith("cam")))]


def _branches(folders: Iterable[_Folder]) -> _Branches:
    branches = defaultdict(list)
    for folder in folders:
        if folder.rest:
            branches[folder.rest[0]].append(folder)
    return branches


def _is_nested(folders: Sequence[_Folder], depth: int = 1) -> bool:
    """Say whether all the images lie in subfolders, or most do and there are several. Stray images do not decide."""
    inner = [folder for folder in folders if len(folder.rest) > depth]
    below, total = (sum(len(folder.files) for folder in each) for each in (inner, folders))
    return 0 < below == total or (2 * below > total and len({folder.rest[depth] for folder in inner}) > 1)


def _people_in(folders: Iterable[_Folder]) -> int:
    markets = (market_name(file) for folder in folders for file in folder.files)
    return len({market.number for market in markets if market and market.complete})


def _strip_wrappers_and_splits(folders: list[_Folder], layout: Layout, *, people: bool) -> None:
    wrappers: list[str] = []
    while branches := _branches(folders):
        if not folders[0].split and (splits := _split_folders(branches, layout, people=people)):
            folders = [folder for name in splits for folder in branches[name]]
            for folder in folders:
                folder.split = split_named(folder.rest.pop(0))
        elif len(branches) == 1 and _is_nested(only := next(iter(branches.values()))):
            wrappers += branches
            for folder in (folders := list(only)):
                del folder.rest[0]
        else:
            break
    if wrappers:
        layout.notes.append(f"The folder {'/'.join(wrappers)} only wraps the others, and is no label.")


def _split_folders(branches: _Branches, layout: Layout, *, people: bool) -> list[str]:
    """Return the folders that are splits. The name is not enough: a class may be `train`, and a person Val or Dev."""
    named = [name for name in branches if split_named(name)]
    others, kinds = branches.keys() - named, set(map(split_named, named))
    filled = any(
        _is_nested(branches[name]) or (people and all(market_name(each.files[0]) for each in branches[name]))
        for name in named
    )
    if len(kinds) > 1:
        return named if filled or not others else []
    if not filled or (others and kinds == {"val"}):
        return []
    if len(others) < 2:
        return named
    if _is_nested(branches[named[0]]) and not all(_is_nested(branches[name]) for name in others):
        layout.doubt = (
            f"The folder {named[0]} may be a part of the data or a class: it holds folders, and lies beside "
            f"{some(others)}. Use it alone, or move its images out of their subfolders."
        )
    return []


def _read_below_labels(labelled: _Branches, layout: Layout, *, people: bool) -> None:
    """Read `Forest/train/` as a split and `Ada/A/` as a camera, and warn if other subfolders repeat across labels."""
    folders = [folder for own in labelled.values() for folder in own]
    if not folders or any(len(folder.rest) < 2 for folder in folders):
        return
    kinds = {split_named(folder.rest[1]) for folder in folders}
    if len(kinds) > 1 and None not in kinds and not any(folder.split for folder in folders):
        for folder in folders:
            folder.split = split_named(folder.rest.pop(1))
    elif people and all(len(folder.rest[1]) == 1 and folder.rest[1].isalpha() for folder in folders):
        for folder in folders:
            folder.path.append(f"cam {folder.rest.pop(1)}")
    labels_of = defaultdict(set)
    for folder in folders:
        for inner in folder.rest[1:2]:
            labels_of[inner].add(folder.rest[0])
    if repeated := [inner for inner, labels in labels_of.items() if len(labels) > 1]:
        layout.notes.append(
            f"The labels are the outer folders ({some(labelled)}), though the folders in them repeat "
            f"({some(repeated)}). If those are the labels, move them up a level."
        )
