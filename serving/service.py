"""Everything that curvelens serves, in one process. The API calls this, and the HTTP client mirrors it."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from curvelens.models.errors import StoreError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.batching import collect
from curvelens.serving.engine import Engine
from curvelens.serving.settings import Settings
from curvelens.serving.smears.diagnosis import Basis, diagnose
from curvelens.serving.smears.results import Diagnosis, SmearOptions

if TYPE_CHECKING:
    from curvelens.serving.galleries.classes.classifying import Classes
    from curvelens.serving.galleries.galleries import Galleries
    from curvelens.serving.galleries.items import Items
    from curvelens.serving.galleries.jobs.upkeep import BackgroundUpkeep
    from curvelens.serving.galleries.labels import Labels
    from curvelens.serving.galleries.search import Search
    from curvelens.serving.galleries.workspace import Workspace
    from curvelens.serving.slides.files import SlideFiles
    from curvelens.serving.slides.keeping import Slides
    from curvelens.serving.slides.labs import Labs
    from curvelens.serving.store.database import Database


class Service(Engine):
    """The store is imported and opened at its first use: most commands never need it.

    With `background`, a thread looks after the galleries.
    """

    def __init__(self, settings: Settings, *, background: bool = False) -> None:
        super().__init__(settings)
        self._settings = settings
        self._opened: Database | None = None
        self._space: Workspace | None = None
        self._background = background
        self._upkeep: BackgroundUpkeep | None = None
        self._opening = threading.RLock()
        self._resuming = threading.Thread(target=self._resume, name="resume")
        if background and self._store_file.exists():
            self._resuming.start()

    def close(self) -> None:
        if self._resuming.is_alive():
            self._resuming.join()
        if self._upkeep:
            self._upkeep.close()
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

    @cached_property
    def galleries(self) -> "Galleries":
        from curvelens.serving.galleries.galleries import Galleries

        return Galleries(self._workspace())

    @cached_property
    def items(self) -> "Items":
        from curvelens.serving.galleries.items import Items

        return Items(self._workspace())

    @cached_property
    def labels(self) -> "Labels":
        from curvelens.serving.galleries.labels import Labels

        return Labels(self._database())

    @cached_property
    def search(self) -> "Search":
        from curvelens.serving.galleries.search import Search

        return Search(self._workspace())

    @cached_property
    def classes(self) -> "Classes":
        from curvelens.serving.galleries.classes.classifying import Classes

        return Classes(self._workspace())

    @property
    def scratch(self) -> Path:
        return self._settings.folder("scratch")

    @property
    def _store_file(self) -> Path:
        return self._settings.folder("store") / "curvelens.sqlite"

    def _resume(self) -> None:
        """Take up an index or an erasure that a stop cut short, without keeping readiness waiting."""
        with suppress(StoreError):  # Every request that needs the store will say so.
            self._workspace()

    def _workspace(self) -> "Workspace":
        from curvelens.serving.galleries.jobs.upkeep import BackgroundUpkeep
        from curvelens.serving.galleries.workspace import Workspace

        with self._opening:
            if self._space is None:
                self._space = Workspace(self, self._database(), self.scratch)
                self._upkeep = BackgroundUpkeep(self._space) if self._background else None
            return self._space

    def _database(self) -> "Database":
        from curvelens.serving.store.database import Database

        with self._opening:
            self._opened = self._opened or Database(self._store_file)
            return self._opened
