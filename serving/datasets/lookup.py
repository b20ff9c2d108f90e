"""Finding the file or folder that a table names, however Windows, macOS or a person spelled it."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path, PurePath, PurePosixPath

from curvelens.serving.galleries.fields import label_key


def composed(name: str) -> str:
    """Normalise a name to NFC, as keyboards type it. macOS stores a letter and its accent separately."""
    return unicodedata.normalize("NFC", name)


def absolute(path: PurePath) -> Path:
    """Make a path absolute without resolving symbolic links, since a link's own name gives its label."""
    return Path(os.path.normpath(Path(path).absolute()))


def written_path(text: str) -> PurePosixPath:
    return PurePosixPath(text.replace("\\", "/"))


class Names[Value]:
    """A mapping whose look-up ignores letter case and Unicode form, and gives None if that is ambiguous."""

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


class PathResolver[File: PurePath]:
    """Resolves the image paths in tables. A `Path` is also looked for on disk, and an upload only among `known`."""

    def __init__(self, known: Mapping[File, str]) -> None:
        """`known` maps each image that came with the tables to its path within the chosen folder."""
        self._known = Names((str(absolute(file)), file) for file in known)
        self._by_name: dict[str, list[tuple[list[str], File]]] = defaultdict(list)
        for file, name in known.items():
            parts = label_key(name).split("/")
            self._by_name[parts[-1]].append((parts, file))
        self._entries = cache(_entries)

    def find(self, table: File, text: str) -> File | None:
        """Resolve a path against the table's folder, its `images` subfolder, or a subfolder named as the table."""
        written = written_path(text)
        roots = table.parent, table.parent / "images", table.with_suffix("")
        return next(filter(None, (self._at(root / written) for root in roots)), None) or self._by_suffix(written)

    def _at(self, file: File) -> File | None:
        if isinstance(file, Path) and (stored := self._as_stored(file)).is_file():
            return self._known.get(str(absolute(stored))) or file.with_segments(stored)
        return self._known.get(str(absolute(file)))

    def _as_stored(self, path: Path) -> Path:
        if path.exists() or path == path.parent:
            return path
        folder = self._as_stored(path.parent)
        return self._entries(folder).get(path.name) or folder / path.name

    def _by_suffix(self, written: PurePosixPath) -> File | None:
        """Match by whole path suffix. A file's name is not enough, since another label's folder may have it too."""
        parts = label_key(str(written)).split("/")
        fitting = defaultdict(list)
        for own, file in self._by_name.get(parts[-1], ()):
            if own[-(shared := min(len(own), len(parts))) :] == parts[-shared:]:
                fitting[shared].append(file)
        closest = fitting[max(fitting, default=0)]
        return closest[0] if len(closest) == 1 else None


def _entries(folder: Path) -> Names[Path]:
    return Names((path.name, path) for path in (folder.iterdir() if folder.is_dir() else ()))
