"""What the parts of the gallery service share: the store, the models, and each gallery's cache."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import faiss
from filelock import BaseFileLock, FileLock
from sqlalchemy.orm import Session

from curvelens.models.errors import InputError, NotFoundError, StoreError
from curvelens.serving.engine import Engine
from curvelens.serving.galleries.index.cache import Cache
from curvelens.serving.galleries.matching.calibration import Evidence, gather_evidence
from curvelens.serving.galleries.results import Calibration
from curvelens.serving.galleries.storage.bundles import GalleryModels
from curvelens.serving.galleries.storage.rows import gallery_named
from curvelens.serving.model import Model
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import GalleryRow

_MOST_CACHED = 16


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    identity: tuple[int, str] | None = None
    cache: Cache | None = None
    calibrated: tuple[int, Evidence, Calibration] | None = None


class View(NamedTuple):
    """A gallery at one moment, and a cache that is exactly at that moment."""

    session: Session
    gallery: GalleryRow
    model: Model
    cache: Cache
    slot: _Slot


class Workspace:
    def __init__(self, engine: Engine, database: Database, scratch: Path) -> None:
        self.engine = engine
        self.database = database
        self.scratch = scratch
        self.models = GalleryModels(engine, scratch)
        self._slots: dict[str, _Slot] = {}
        self._choosing = threading.Lock()

    def gallery_and_model(self, name: str) -> tuple[GalleryRow, Model]:
        with self.database.reading() as session:
            return (gallery := gallery_named(session, name)), self.models.of(session, gallery)

    @contextmanager
    def view(self, name: str, *, threads: int = 1) -> Iterator[View]:
        """Views of one gallery take turns. Writers never wait for them: they touch the store alone."""
        with (slot := self._slot(name)).lock, self.database.reading() as session:
            try:
                model = self.models.of(session, gallery := gallery_named(session, name))
            except NotFoundError:
                self.forget(name)
                raise
            if slot.cache is None or slot.identity != (gallery.id, gallery.model_hash):
                slot.identity, slot.calibrated = (gallery.id, gallery.model_hash), None
                slot.cache = Cache(model.kernel, use_gpu=self.engine.device != "cpu")
            faiss.omp_set_num_threads(threads)
            try:
                slot.cache.follow(session, gallery)
                yield View(session, gallery, model, slot.cache, slot)
            except (InputError, NotFoundError):
                raise
            except BaseException:  # The cache may be half way through a step.
                slot.cache = None
                raise

    def calibrated(self, view: View, *, afresh: bool = False) -> tuple[Evidence, Calibration]:
        """The evidence is gathered again once a tenth of the gallery has changed, and stored for other processes."""
        gallery, slot = view.gallery, view.slot
        if afresh or not slot.calibrated or slot.calibrated[0] != gallery.revision:
            known = [Evidence(**gallery.calibration)] if gallery.calibration else []
            known += [slot.calibrated[1]] if slot.calibrated else []
            evidence = max(known, key=lambda each: each.edits, default=None)
            if evidence is None or evidence.is_stale(gallery) or (afresh and evidence.edits != gallery.edits):
                evidence = gather_evidence(view.session, view.cache, view.model.manifest.strangers)
                self._keep(gallery, evidence)
            slot.calibrated = gallery.revision, evidence, evidence.calibration(view.model.kernel, gallery)
        return slot.calibrated[1:]

    def forget(self, name: str) -> None:
        with self._choosing:
            self._slots.pop(name, None)

    def job_lock(self, job: str, gallery_id: int) -> BaseFileLock:
        """Held through a long job, by one thread of one process. A process that is killed lets go of it."""
        return FileLock(self.scratch / f"{job}-{gallery_id}.lock")

    def _slot(self, name: str) -> _Slot:
        with self._choosing:
            self._slots[name] = self._slots.pop(name, _Slot())
            if len(self._slots) > _MOST_CACHED:
                del self._slots[next(iter(self._slots))]
            return self._slots[name]

    def _keep(self, gallery: GalleryRow, evidence: Evidence) -> None:
        # A full disk must not stop a search.
        with suppress(StoreError), self.database.writing() as session:
            if (now := session.get(GalleryRow, gallery.id)) and now.model_hash == gallery.model_hash:
                now.calibration = evidence.model_dump()
                now.revision += 1
