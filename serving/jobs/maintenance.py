"""The work that no request should wait for: building indexes, refitting thresholds, and clearing up after a kill."""

import logging
import threading
from contextlib import suppress
from dataclasses import dataclass

import faiss
from sqlalchemy import select

from curvelens.models.errors import ConflictError, CurvelensError, NotFoundError
from curvelens.models.hardware import return_free_memory
from curvelens.models.progress import ProgressCallback
from curvelens.serving.galleries.index.building import Builder, drop_indexes
from curvelens.serving.galleries.index.plan import MOST_EXACT, finished_index
from curvelens.serving.galleries.registry import GalleryRegistry
from curvelens.serving.galleries.storage import lifetime
from curvelens.serving.galleries.storage.rows import still_there
from curvelens.serving.jobs.expiry import expire
from curvelens.serving.store.tables import GalleryRow, IndexRow

_SECONDS_BETWEEN_ROUNDS, _SECONDS_AFTER_A_FAULT = 1, 10

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Maintenance:
    registry: GalleryRegistry
    report: ProgressCallback

    def attend(self, name: str) -> None:
        """Unless another process is at it."""
        with self.registry.database.try_lock("index", self.registry.gallery_and_model(name)[0].id) as held:
            if not held:
                return
            gallery, model = self.registry.gallery_and_model(name)
            faiss.omp_set_num_threads(self.registry.engine.threads)
            self._drop_a_damaged_index(name)
            Builder(self.registry.database, gallery, model.kernel, self.report).keep_up()
            if gallery.size > MOST_EXACT:
                with self.registry.view(name) as view:
                    view.cache.index(view.session)
                    self.registry.calibrated(view)

    def _drop_a_damaged_index(self, name: str) -> None:
        with self.registry.view(name) as view:
            if index := finished_index(view.session, view.gallery):
                view.cache.index(view.session)
        if index and index.id == view.cache.damaged_index:
            logger.warning("A gallery's index is damaged, and is built again.")
            with self.registry.database.writing() as session:
                drop_indexes(session, still_there(session, view.gallery))

    def erase_leftovers(self) -> None:
        """Of an import or a deletion that was cut off."""
        with self.registry.database.reading() as session:
            nameless = session.scalars(select(GalleryRow.id).where(GalleryRow.name.is_(None))).all()
        for gallery_id in nameless:
            with self.registry.database.try_lock("import", gallery_id) as held:
                with self.registry.database.reading() as session:
                    gallery = session.get(GalleryRow, gallery_id)
                if held and gallery and gallery.name is None:
                    lifetime.erase(self.registry.database, gallery)


class BackgroundMaintenance:
    """Looks at the store each second, and so also sees what other processes write."""

    def __init__(self, registry: GalleryRegistry) -> None:
        self._maintenance = Maintenance(registry, self._stop_if_asked)
        self._revisions: dict[int, int] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="maintenance", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        pause = 0
        while not self._stopping.wait(pause):
            pause = _SECONDS_BETWEEN_ROUNDS
            try:
                with suppress(ConflictError, NotFoundError):  # The gallery went, or the server is stopping.
                    self._round()
            except Exception as error:  # Searches go on, exactly, without an index.
                known = isinstance(error, CurvelensError)
                logger.warning("Maintenance of the store failed. %s", error if known else "", exc_info=not known)
                pause = _SECONDS_AFTER_A_FAULT

    def _round(self) -> None:
        database = self._maintenance.registry.database
        self._maintenance.erase_leftovers()
        expire(self._maintenance.registry)
        database.finish_erasing(self._stopping.is_set, now=False)
        large = (GalleryRow.size > MOST_EXACT) | GalleryRow.id.in_(select(IndexRow.gallery_id))
        with database.reading() as session:
            galleries = session.scalars(select(GalleryRow).where(large)).all()
        for gallery in galleries:
            if gallery.name:
                self._maintenance.attend(gallery.name)
        if (revisions := {gallery.id: gallery.revision for gallery in galleries}) != self._revisions:
            self._revisions = revisions
            return_free_memory()

    def _stop_if_asked(self, doing: str, done: int, total: int) -> None:
        if self._stopping.is_set():
            raise ConflictError("The server is stopping.")
