"""The in-process implementation of `curvelens.serving.contract`, which the API's routes call."""

import logging
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from curvelens.models.errors import CurvelensError, InputError, NotFoundError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.inference.engine import Engine
from curvelens.serving.inference.scheduler import BatchObserver
from curvelens.serving.malaria.labs.calibration import Calibration
from curvelens.serving.malaria.results import Diagnosis, SmearOptions
from curvelens.serving.malaria.smears import read_smear
from curvelens.serving.settings import Settings
from curvelens.serving.store.integrity import is_present

if TYPE_CHECKING:
    from curvelens.serving.galleries.classes.classifying import Classes
    from curvelens.serving.galleries.galleries import Galleries
    from curvelens.serving.galleries.items import Items
    from curvelens.serving.galleries.labels import Labels
    from curvelens.serving.galleries.registry import GalleryRegistry
    from curvelens.serving.galleries.search import Search
    from curvelens.serving.jobs.maintenance import BackgroundMaintenance
    from curvelens.serving.jobs.service import Jobs
    from curvelens.serving.malaria.labs.service import Labs
    from curvelens.serving.malaria.slides.files import SlideFiles
    from curvelens.serving.malaria.slides.service import Slides
    from curvelens.serving.store.database import Database

logger = logging.getLogger(__name__)


class Service(Engine):
    """The models, and the store with its slides, galleries and jobs.

    The store is imported and opened lazily, as most commands never need it. With `serving`, background threads
    maintain it and run its jobs.
    """

    def __init__(self, settings: Settings, *, serving: bool = False, observer: BatchObserver | None = None) -> None:
        super().__init__(settings, serving=serving, observer=observer)
        self._opened: Database | None = None
        self._gallery_registry: GalleryRegistry | None = None
        self._serving = serving
        self._maintenance: BackgroundMaintenance | None = None
        self._jobs: Jobs | None = None
        self._opening = threading.RLock()
        self._resuming = threading.Thread(target=self._resume, name="resume")
        if serving and (self.has_store or settings.slide_days):
            self._resuming.start()

    def close(self) -> None:
        """Requeue the running jobs, store what searches have worked out, stop the threads and close the store."""
        if self._resuming.is_alive():
            self._resuming.join()
        if self._jobs:
            self._jobs.worker.close()
        if self._maintenance:
            self._maintenance.close()
        elif self._gallery_registry:
            self._gallery_registry.save_flagged()
        super().close()
        if self._opened:
            self._opened.close()

    def diagnose(self, images: Sequence[ImageSource], options: SmearOptions) -> Diagnosis:
        """Read the photos of one slide, and store nothing."""
        if not images:
            raise InputError("There are no images to read.", code="no_images")
        model = self.model(options.model)
        calibration = self.labs.calibration(options.lab, model.bundle.hash) if options.lab else Calibration()
        return read_smear(self, model, images, options, calibration)

    @cached_property
    def slides(self) -> Slides:
        from curvelens.serving.malaria.slides.service import Slides

        return Slides(self, self.database(), self.labs)

    @cached_property
    def slide_files(self) -> SlideFiles:
        from curvelens.serving.malaria.slides.files import SlideFiles

        return SlideFiles(self.scheduler, self.database())

    @cached_property
    def labs(self) -> Labs:
        from curvelens.serving.malaria.labs.service import Labs

        return Labs(self.database())

    @cached_property
    def galleries(self) -> Galleries:
        from curvelens.serving.galleries.galleries import Galleries

        return Galleries(self._registry())

    @cached_property
    def items(self) -> Items:
        from curvelens.serving.galleries.items import Items

        return Items(self._registry())

    @cached_property
    def labels(self) -> Labels:
        from curvelens.serving.galleries.labels import Labels

        return Labels(self.database())

    @cached_property
    def search(self) -> Search:
        from curvelens.serving.galleries.search import Search

        return Search(self._registry())

    @cached_property
    def classes(self) -> Classes:
        from curvelens.serving.galleries.classes.classifying import Classes

        return Classes(self._registry())

    @property
    def jobs(self) -> Jobs:
        from curvelens.serving.jobs.service import Jobs

        with self._opening:
            database = self.database()
            self._jobs = self._jobs or Jobs(self, database)
            return self._jobs

    @property
    def scratch(self) -> Path:
        return self.settings.folder("scratch")

    @property
    def has_store(self) -> bool:
        return bool(self._opened or self.settings.database) or is_present(self.settings.store_file)

    def check_store(self) -> None:
        """Raise `StoreError` if there is a store and it does not answer."""
        if self.has_store:
            self.database().check()

    def _resume(self) -> None:
        """Open the store in the background, which resumes interrupted jobs, index builds and erasures."""
        try:
            self.database()
        except CurvelensError as error:  # The models still serve, and each request that needs the store tries again.
            logger.error(error.message)

    def _registry(self) -> GalleryRegistry:
        from curvelens.serving.galleries.registry import GalleryRegistry
        from curvelens.serving.jobs.maintenance import BackgroundMaintenance

        with self._opening:
            database = self.database()
            if self._gallery_registry is None:
                self._gallery_registry = GalleryRegistry(self, database, self.scratch)
                self._maintenance = BackgroundMaintenance(self._gallery_registry) if self._serving else None
            return self._gallery_registry

    def database(self, *, create: bool = True) -> Database:
        """Return the store, opened at the first call. Without `create`, a missing store raises `NotFoundError`."""
        from curvelens.serving.store.database import Database

        with self._opening:
            if self._opened is None:
                if not create and not self.has_store:
                    raise NotFoundError(f"There is no store in the data folder {self.settings.home}.")
                self._opened = Database(self.settings.store, create=create)
                if self._serving:
                    self._registry()  # Its maintenance finishes the erasures of slides too.
                    self.jobs.worker.wake()
            return self._opened
