"""Finding the file or folder that a table names, however Windows, macOS or a person spelled it."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path, PurePath, PurePosixPath

from curvelens.serving.galleries.fields import label_key


def composed(name: str) -> str:
    """Give the name in NFC, as it is typed. macOS stores a letter and its accent apart."""
    return unicodedata.normalize("NFC", name)


def absolute(path: PurePath) -> Path:
    """Leave links as they are, since a link's own name is what labels it."""
    return Path(os.path.normpath(Path(path).absolute()))


def written_path(text: str) -> PurePosixPath:
    return PurePosixPath(text.replace("\\", "/"))


class Names[Value]:
    """A mapping whose keys are found in any letter case and Unicode form, unless that leaves a choice of several."""

    def __init__(self, items: Iterable[tuple[str, Value]]) -> None:
        self._alike: dict[str, dict[str, Value]] = defaultdict(dict)
        for name, value in items:
            self._alike[label_key(name)][name] = value

    def get(self, name: str) -> Value | None:
        alike = self._alike.get(label_key(name), {})
        if name in alike:
            return alike[name]
        closest = [value for own, value in alike.items() if composed(own) == composed(name)] or [*alike.values()]
        return closest[0] if len(closest) == 1 else None


class Finder[File: PurePath]:
    """Find the images that tables name. A `Path` is also looked for on disk, and an upload only among `known`."""

    def __init__(self, known: Mapping[File, str]) -> None:
        """`known` has each image that came with the tables, and its name within the folder that was chosen."""
        self._known = Names((str(absolute(file)), file) for file in known)
        self._by_name: dict[str, list[tuple[list[str], File]]] = defaultdict(list)
        for file, name in known.items():
            parts = label_key(name).split("/")
            self._by_name[parts[-1]].append((parts, file))
        self._entries = cache(_entries)

    def find(self, table: File, text: str) -> File | None:
        """Paths start from the table's folder, or from the folder there that is called `images` or after the table."""
        written = written_path(text)
        roots = table.parent, table.parent / "images", table.with_suffix("")
        return next(filter(None, (self._at(root / written) for root in roots)), None) or self._by_ending(written)

    def _at(self, file: File) -> File | None:
        if isinstance(file, Path) and (stored := self._as_stored(file)).is_file():
            return self._known.get(str(absolute(stored))) or file.with_segments(stored)
        return self._known.get(str(absolute(file)))

    def _as_stored(self, path: Path) -> Path:
        if path.exists() or path == path.parent:
            return path
        folder = self._as_stored(path.parent)
        return self._entries(folder).get(path.name) or folder / path.name

    def _by_ending(self, written: PurePosixPath) -> File | None:
        """Another person's folder may hold a file of the same name, so one path must end with all of the other."""
        parts = label_key(str(written)).split("/")
        fitting = defaultdict(list)
        for own, file in self._by_name.get(parts[-1], ()):
            if own[-(shared := min(len(own), len(parts))) :] == parts[-shared:]:
                fitting[shared].append(file)
        closest = fitting[max(fitting, default=0)]
        return closest[0] if len(closest) == 1 else None


def _entries(folder: Path) -> Names[Path]:
    return Names((path.name, path) for path in (folder.iterdir() if folder.is_dir() else ()))
