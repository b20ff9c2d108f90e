"""What a run draws on: the data folder's cache, its runs and its models."""

from dataclasses import dataclass

from curvelens.models.bundle.backbones import Backbones
from curvelens.models.bundle.catalogue import Catalogue
from curvelens.models.bundle.folder import Bundle
from curvelens.models.progress import ProgressCallback, no_progress
from curvelens.serving.inference.model import Model
from curvelens.serving.settings import Settings
from curvelens.training import machine
from curvelens.training.data.cache import Cache


@dataclass(frozen=True)
class Workbench:
    settings: Settings
    cache: Cache

    @classmethod
    def open(cls, settings: Settings, report: ProgressCallback = no_progress) -> Workbench:
        return cls(settings, Cache(settings.folder("cache"), machine.prepare(settings.device), report))

    def bundle(self, name: str) -> Bundle:
        """A known name wins over a folder."""
        return Catalogue(self.settings.folder("models")).find(name)

    def model(self, name: str) -> Model:
        return self.load(self.bundle(name))

    def load(self, bundle: Bundle) -> Model:
        """On the CPU if training is. A GPU for torch does not mean that ONNX Runtime has its own GPU build."""
        backbones = Backbones(self.settings.folder("assembled"), self.settings.backbones)
        return Model(bundle, "auto" if self.cache.device.type == "cuda" else "cpu", backbones)
