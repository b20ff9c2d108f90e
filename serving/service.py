"""Everything that curvelens serves, in one process. The API calls this, and the HTTP client mirrors it."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from curvelens.models.images.sources import ImageSource
from curvelens.serving.batching import collect
from curvelens.serving.engine import Engine
from curvelens.serving.settings import Settings
from curvelens.serving.smears.diagnosis import Basis, diagnose
from curvelens.serving.smears.results import Diagnosis, SmearOptions

if TYPE_CHECKING:
    from curvelens.serving.slides.files import SlideFiles
    from curvelens.serving.slides.keeping import Slides
    from curvelens.serving.slides.labs import Labs
    from curvelens.serving.store.database import Database


class Service(Engine):
    """The store is imported and opened at its first use: most commands never need it."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._settings = settings
        self._opened: Database | None = None
        self._opening = threading.Lock()

    def close(self) -> None:
        super().close()
        if self._opened:
            self._opened.close()

    def diagnose(self, images: Sequence[ImageSource], options: SmearOptions) -> Diagnosis:
        """Read the fields of one slide, and keep nothing."""
        model = self.model(options.model)
        basis = self.labs.applied(options.lab, Basis.of(model)) if options.lab else Basis.of(model)
        results = collect(self.batcher.submit(model.field_reader.read_all, images, batch_size=1))
        return diagnose(results, basis, options.details)

    @cached_property
    def slides(self) -> "Slides":
        from curvelens.serving.slides.keeping import Slides

        return Slides(self, self._database(), self.labs)

    @cached_property
    def slide_files(self) -> "SlideFiles":
        from curvelens.serving.slides.files import SlideFiles

        return SlideFiles(self._database())

    @cached_property
    def labs(self) -> "Labs":
        from curvelens.serving.slides.labs import Labs

        return Labs(self._database())

    def _database(self) -> "Database":
        from curvelens.serving.store.database import Database

        with self._opening:
            self._opened = self._opened or Database(self._settings.folder("store") / "curvelens.sqlite")
            return self._opened
