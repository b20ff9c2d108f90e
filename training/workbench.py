"""What a run draws on: the data folder's cache, its runs and its models."""

from dataclasses import dataclass
from pathlib import Path

from curvelens.models.bundle.backbones import Backbones
from curvelens.models.bundle.catalogue import Catalogue
from curvelens.models.bundle.folder import MANIFEST, Bundle
from curvelens.models.progress import Report, silently
from curvelens.serving.model import Model
from curvelens.serving.settings import Settings
from curvelens.training import machine
from curvelens.training.data.cache import Cache


@dataclass(frozen=True)
class Workbench:
    settings: Settings
    cache: Cache

    @classmethod
    def open(cls, settings: Settings, report: Report = silently) -> Workbench:
        return cls(settings, Cache(settings.folder("cache"), machine.prepare(settings.device), report))

    def bundle(self, name: str) -> Bundle:
        """A known name wins over a folder."""
        catalogue = Catalogue(self.settings.folder("models"))
        is_folder = name not in catalogue.names() and Path(name, MANIFEST).exists()
        return Bundle.open(Path(name)) if is_folder else catalogue.open(name)

    def model(self, name: str) -> Model:
        return self.load(self.bundle(name))

    def load(self, bundle: Bundle) -> Model:
        """On the CPU if training is. A GPU for torch does not mean that ONNX Runtime has its own GPU build."""
        backbones = Backbones(self.settings.folder("assembled"), self.settings.backbones)
        return Model(bundle, "auto" if self.cache.device.type == "cuda" else "cpu", backbones)
