"""The run context: the settings, the cache of decoded images and features, and access to other models."""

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
        """Open a bundle by a model's name or by its folder."""
        return Catalogue(self.settings.folder("models")).find(name)

    def parent(self, recipe: Recipe) -> Bundle | None:
        """Open the bundle that the recipe warm-starts from, if it names one."""
        return self.bundle(recipe.start_from) if recipe.start_from else None

    def load(self, bundle: Bundle) -> Model:
        """Load a bundle for inference. Even on a GPU it may use the CPU, if ONNX Runtime has no GPU build."""
        backbones = Backbones(self.settings.folder("assembled"), self.settings.backbones)
        return Model(bundle, "auto" if self.on_gpu else "cpu", backbones)
