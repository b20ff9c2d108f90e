"""Opening, checking and writing a bundle's folder."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from curvelens.models.bundle.manifest import FORMAT_VERSION, Card, Manifest, Metric
from curvelens.models.errors import BundleError
from curvelens.models.files import atomic_write
from curvelens.models.validation import describe

MANIFEST = "manifest.json"
CACHED = "model"  # The bundle's own folder within a cache folder.


@dataclass(frozen=True)
class Bundle:
    """A verified bundle on disk. `written_at` is its manifest's modification time in nanoseconds."""

    folder: Path
    manifest: Manifest
    written_at: int
    name: str

    @classmethod
    def open(cls, folder: Path) -> Bundle:
        """Read the manifest, and check every file against its hash."""
        manifest = _read_manifest(folder)
        for name, expected in manifest.files.items():
            if not (folder / name).is_file():
                raise _damaged(folder, f"{name} is missing")
            if file_hash(folder / name) != expected:
                raise _damaged(folder, f"{name} does not match its hash")
        return cls(folder.resolve(), manifest, (folder / MANIFEST).stat().st_mtime_ns, folder.resolve().name)

    @classmethod
    def cached(cls, parent: Path, name: str, write: Callable[[Path], None]) -> Bundle:
        """Open the model `name` from its cache folder, which `write` first fills if it is missing or damaged."""
        parent.mkdir(exist_ok=True)
        with FileLock(parent / f"{CACHED}.lock"):
            with suppress(BundleError):
                return replace(cls.open(parent / CACHED), name=name)
            for leftover in (path for path in parent.iterdir() if path.is_dir()):
                shutil.rmtree(leftover)
            with staged(parent / CACHED) as draft:
                write(draft)
            return replace(cls.open(parent / CACHED), name=name)

    @cached_property
    def hash(self) -> str:
        """The model's identity, by which slides, labs and galleries know it."""
        return self.manifest.identity()

    @cached_property
    def _manifest_file(self) -> Path:
        return self.folder / MANIFEST

    def is_current(self) -> bool:
        """Say whether the folder still holds the bundle that was opened."""
        try:
            return self._manifest_file.stat().st_mtime_ns == self.written_at
        except OSError:
            return False

    def path(self, file: str) -> Path:
        if file not in self.manifest.files:
            raise _damaged(self.folder, f"{file} has no hash in {MANIFEST}")
        return self.folder / file


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_manifest(folder: Path, manifest: Manifest, *, defaults: bool = True) -> None:
    """Write a manifest. With `defaults`, unset keys are written too, so that a later default cannot change them."""
    with atomic_write(folder / MANIFEST) as draft:
        draft.write_text(manifest.model_dump_json(indent=2, exclude_unset=not defaults) + "\n", encoding="utf-8")


def amend_manifest(folder: Path, *, figures: dict[str, tuple[Metric, ...]], card: Card | None = None) -> None:
    """Add evaluation metrics, and replace the model card. Neither changes the model's hash."""
    manifest = _read_manifest(folder)
    changes = {"figures": manifest.figures | figures, "card": card or manifest.card}
    write_manifest(folder, manifest.model_copy(update=changes), defaults=False)


def check_free(folder: Path, *, overwrite: bool) -> None:
    """Refuse to write a bundle over anything but an empty folder or, when asked, another bundle."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if not (folder / MANIFEST).is_file():
        raise BundleError(f"{folder} exists and is not a bundle. Name a new folder.")
    if not overwrite:
        raise BundleError(f"The bundle {folder} exists. Name a new folder, or pass --overwrite.")
    if unrelated := {path.name for path in folder.iterdir()} - {MANIFEST, *_read_manifest(folder).files}:
        raise BundleError(f"{folder} also holds {min(unrelated)}, which overwriting would delete. Move it first.")


@contextmanager
def staged(folder: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary folder, which replaces `folder` only if the block succeeds."""
    check_free(folder, overwrite=overwrite)
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        draft = Path(scratch) / folder.name
        draft.mkdir()
        yield draft
        if folder.exists():
            shutil.rmtree(folder)
        draft.rename(folder)


def _read_manifest(folder: Path) -> Manifest:
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
    except OSError as error:
        raise BundleError(f"{folder} is not a bundle: it has no {MANIFEST}.") from error
    except ValueError as error:
        raise _damaged(folder, f"{MANIFEST} is not valid JSON") from error
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise BundleError(
            f"The bundle {folder.name} has format version {version}, and this curvelens reads up to "
            f"{FORMAT_VERSION}. Upgrade curvelens."
        )
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        raise _damaged(folder, f"{MANIFEST}: {describe(error.errors())}") from error


def _damaged(folder: Path, fault: str) -> BundleError:
    return BundleError(f"The bundle {folder.name} is damaged: {fault}. Delete it, and copy or export it again.")
