"""Everything that curvelens serves, in one process. The API calls this, and the HTTP client mirrors it."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from curvelens.models.errors import CurvelensError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.batching import Watch, collect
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

    While `serving`, a thread looks after the store.
    """

    def __init__(self, settings: Settings, *, serving: bool = False, watch: Watch | None = None) -> None:
        super().__init__(settings, serving=serving, watch=watch)
        self._opened: Database | None = None
        self._space: Workspace | None = None
        self._serving = serving
        self._upkeep: BackgroundUpkeep | None = None
        self._opening = threading.RLock()
        self._resuming = threading.Thread(target=self._resume, name="resume")
        if serving and (self.has_store or settings.slide_days):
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
    def slides(self) -> Slides:
        from curvelens.serving.slides.keeping import Slides

        return Slides(self, self.database(), self.labs)

    @cached_property
    def slide_files(self) -> SlideFiles:
        from curvelens.serving.slides.files import SlideFiles

        return SlideFiles(self.database())

    @cached_property
    def labs(self) -> Labs:
        from curvelens.serving.slides.labs import Labs

        return Labs(self.database())

    @cached_property
    def galleries(self) -> Galleries:
        from curvelens.serving.galleries.galleries import Galleries

        return Galleries(self._workspace())

    @cached_property
    def items(self) -> Items:
        from curvelens.serving.galleries.items import Items

        return Items(self._workspace())

    @cached_property
    def labels(self) -> Labels:
        from curvelens.serving.galleries.labels import Labels

        return Labels(self.database())

    @cached_property
    def search(self) -> Search:
        from curvelens.serving.galleries.search import Search

        return Search(self._workspace())

    @cached_property
    def classes(self) -> Classes:
        from curvelens.serving.galleries.classes.classifying import Classes

        return Classes(self._workspace())

    @property
    def scratch(self) -> Path:
        return self.settings.folder("scratch")

    @property
    def has_store(self) -> bool:
        return self._opened is not None or isinstance(store := self.settings.store, str) or store.exists()

    def check_store(self) -> None:
        if self.has_store:
            with self.database().reading() as session:
                session.connection().exec_driver_sql("SELECT 1 FROM alembic_version").all()
            if self._serving and self._space is None and not self._resuming.is_alive():
                self._workspace()  # The store was away when the server started.

    def _resume(self) -> None:
        """Take up an index or an erasure that a stop cut short, without keeping readiness waiting."""
        with suppress(CurvelensError):  # Every request that needs the store will say so.
            self._workspace()

    def _workspace(self) -> Workspace:
        from curvelens.serving.galleries.jobs.upkeep import BackgroundUpkeep
        from curvelens.serving.galleries.workspace import Workspace

        with self._opening:
            if self._space is None:
                self._space = Workspace(self, self.database(), self.scratch)
                self._upkeep = BackgroundUpkeep(self._space) if self._serving else None
            return self._space

    def database(self) -> Database:
        from curvelens.serving.store.database import Database

        with self._opening:
            self._opened = self._opened or Database(self.settings.store)
            return self._opened
