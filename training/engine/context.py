"""What a run draws on: the data folder's cache, its runs and its models."""

from dataclasses import dataclass

from curvelens.models.bundle.backbones import Backbones
from curvelens.models.bundle.catalogue import Catalogue
from curvelens.models.bundle.folder import Bundle
from curvelens.models.progress import ProgressCallback, no_progress
from curvelens.serving.inference.model import Model
from curvelens.serving.settings import Settings
from curvelens.training.data.cache import Cache
from curvelens.training.engine.device import prepare_device
from curvelens.training.engine.settings import Recipe


@dataclass(frozen=True)
class RunContext:
    settings: Settings
    cache: Cache

    @classmethod
    def open(cls, settings: Settings, report: ProgressCallback = no_progress) -> RunContext:
        return cls(settings, Cache(settings.folder("cache"), prepare_device(settings.device), report))

    @property
    def on_gpu(self) -> bool:
        return self.cache.device.type == "cuda"

    def bundle(self, name: str) -> Bundle:
        """A known name wins over a folder."""
        return Catalogue(self.settings.folder("models")).find(name)

    def parent(self, recipe: Recipe) -> Bundle | None:
        """Open the bundle that the recipe warm-starts from, if it names one."""
        return self.bundle(recipe.start_from) if recipe.start_from else None

    def model(self, name: str) -> Model:
        return self.load(self.bundle(name))

    def load(self, bundle: Bundle) -> Model:
        """On the CPU if training is. A GPU for torch does not mean that ONNX Runtime has its own GPU build."""
        backbones = Backbones(self.settings.folder("assembled"), self.settings.backbones)
        return Model(bundle, "auto" if self.on_gpu else "cpu", backbones)
