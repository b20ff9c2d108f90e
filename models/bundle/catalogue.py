"""The models that are known by name: those built in, and those added to a data folder."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from curvelens.models.bundle.folder import MANIFEST, Bundle, staged
from curvelens.models.errors import BundleError, NotFoundError

BUILT_IN = Path(__file__).parents[1] / "builtin"


@dataclass(frozen=True)
class Catalogue:
    added: Path

    def names(self) -> list[str]:
        return sorted(self._folders())

    def added_names(self) -> list[str]:
        return sorted(name for name, folder in self._folders().items() if folder.parent != BUILT_IN)

    def open(self, name: str) -> Bundle:
        return Bundle.open(self._folder(name))

    def find(self, name_or_folder: str) -> Bundle:
        """Open a model by its name or, failing that, a bundle by its folder. Never pass it a name from a request."""
        return Bundle.open(Path(name_or_folder)) if self.is_folder(name_or_folder) else self.open(name_or_folder)

    def is_folder(self, name_or_folder: str) -> bool:
        """Say whether this means a folder on disk. A known name wins over a folder of that name."""
        return name_or_folder not in self._folders() and Path(name_or_folder).is_dir()

    def add(self, folder: Path, *, overwrite: bool = False) -> Bundle:
        """Copy a bundle into the data folder. The name of its folder becomes the model's name."""
        bundle = Bundle.open(folder)
        if not re.fullmatch(r"\w[\w .-]*", bundle.name):
            raise BundleError(f"{bundle.name!r} cannot name a model. Use letters, digits, spaces, - and _.")
        if (BUILT_IN / bundle.name).exists():
            raise BundleError(f"{bundle.name} is the name of a built-in model. Rename the bundle's folder.")
        with staged(self.added / bundle.name, overwrite=overwrite) as draft:
            for file in (MANIFEST, *bundle.manifest.files):
                shutil.copyfile(folder / file, draft / file)
        return self.open(bundle.name)

    def remove(self, name: str) -> None:
        folder = self._folder(name)
        if folder.parent == BUILT_IN:
            raise BundleError(f"{name} is built in and cannot be removed.")
        shutil.rmtree(folder)

    def _folder(self, name: str) -> Path:
        # Names come from requests, so they are looked up and never joined to a path.
        folders = self._folders()
        if name not in folders:
            raise NotFoundError(f"There is no model {name!r}. The models are: {', '.join(sorted(folders))}.")
        return folders[name]

    def _folders(self) -> dict[str, Path]:
        manifests = (path for root in (self.added, BUILT_IN) for path in root.glob(f"[!.]*/{MANIFEST}"))
        return {path.parent.name: path.parent for path in manifests}
