"""The work that no request should wait for: building indexes, storing calibrations, and clearing up after a kill."""

import logging
import threading
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import select

from curvelens.models.errors import ConflictError, CurvelensError, NotFoundError
from curvelens.models.hardware import return_free_memory
from curvelens.models.progress import ProgressCallback
from curvelens.serving.galleries.index import kinds
from curvelens.serving.galleries.index.interface import MOST_EXACT
from curvelens.serving.galleries.registry import GalleryRegistry
from curvelens.serving.galleries.storage import lifetime
from curvelens.serving.galleries.storage.rows import finished_index, still_there
from curvelens.serving.galleries.storage.writes import drop_indexes
from curvelens.serving.jobs.expiry import expire
from curvelens.serving.store.tables import GalleryRow, IndexRow

_SECONDS_BETWEEN_ROUNDS, _SECONDS_AFTER_A_FAULT = 1, 10

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Maintenance:
    """Keeps galleries' vectors, indexes and calibrations up to date. The callback `report` may raise, to stop it."""

    registry: GalleryRegistry
    report: ProgressCallback
    _maintained: dict[int, int] = field(default_factory=dict)  # The revision of each gallery at its last maintenance.

    def maintain_changed(self) -> None:
        """Maintain the large galleries that have changed, and those that a search flagged. No other is loaded.

        A fault in one gallery is raised only after the others have had their turn.
        """
        large = (GalleryRow.size > MOST_EXACT) | GalleryRow.id.in_(select(IndexRow.gallery_id))
        flagged = self.registry.to_maintain.copy()
        with self.registry.database.reading() as session:
            galleries = session.scalars(select(GalleryRow).where(large | GalleryRow.name.in_(flagged))).all()
        faults = []
        for done, gallery in enumerate(galleries):
            self.report("Maintaining galleries", done, len(galleries))
            is_due = gallery.name in flagged or self._maintained.get(gallery.id) != gallery.revision
            try:
                if gallery.name and is_due and self.maintain(gallery.name):
                    self._maintained[gallery.id] = gallery.revision
                    return_free_memory()
            except ConflictError, NotFoundError:
                pass  # It was deleted or re-embedded meanwhile, or `report` raised, as it will again.
            except Exception as error:
                faults.append(error)
        if faults:
            raise faults[0]

    def maintain(self, name: str) -> bool:
        """Bring a gallery's vectors, index and calibration up to date. Return False if another process is doing so."""
        registry = self.registry
        with registry.database.try_lock("index", registry.gallery_and_model(name)[0].id) as held:
            if not held:
                return False
            registry.redecoder.store(name, self.report)
            self._drop_a_damaged_index(name)
            gallery, model = registry.gallery_and_model(name)
            kinds.use_threads(registry.engine.threads)
            for kind in kinds.KINDS:
                kind.maintain(registry.database, gallery, model.kernel, self.report)
            if gallery.size > MOST_EXACT:
                with registry.snapshot(name) as snapshot:
                    snapshot.load_index()  # So that the next search need not.
            registry.save(name)
            registry.to_maintain.discard(name)
            return True

    def erase_leftovers(self) -> None:
        """Erase the nameless galleries that an interrupted import or deletion has left."""
        with self.registry.database.reading() as session:
            nameless = session.scalars(select(GalleryRow.id).where(GalleryRow.name.is_(None))).all()
        for gallery_id in nameless:
            with self.registry.database.try_lock("import", gallery_id) as held:
                with self.registry.database.reading() as session:
                    gallery = session.get(GalleryRow, gallery_id)
                if held and gallery and gallery.name is None:
                    lifetime.erase(self.registry.database, gallery)

    def _drop_a_damaged_index(self, name: str) -> None:
        with self.registry.snapshot(name) as snapshot:
            if finished_index(snapshot.session, snapshot.gallery):
                snapshot.load_index()
        if snapshot.needs_maintenance:  # Only damage to the index can have flagged this snapshot.
            logger.warning("A gallery's index is damaged, and is built again.")
            with self.registry.database.writing() as session:
                drop_indexes(session, still_there(session, snapshot.gallery))


class BackgroundMaintenance:
    """A thread that polls the store each second, and so also sees what other processes write."""

    def __init__(self, registry: GalleryRegistry) -> None:
        self._maintenance = Maintenance(registry, self._stop_if_asked)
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
                with suppress(ConflictError, NotFoundError):  # A gallery was deleted, or the server is stopping.
                    self._round()
            except Exception as error:  # Searches go on meanwhile, by exact search if there is no index.
                known = isinstance(error, CurvelensError)
                logger.warning("Maintenance of the store failed. %s", error if known else "", exc_info=not known)
                pause = _SECONDS_AFTER_A_FAULT

    def _round(self) -> None:
        self._maintenance.erase_leftovers()
        expire(self._maintenance.registry)
        self._maintenance.registry.database.finish_erasing(self._stopping.is_set, now=False)
        self._maintenance.maintain_changed()

    def _stop_if_asked(self, doing: str, done: int, total: int) -> None:
        if self._stopping.is_set():
            raise ConflictError("The server is stopping.")
