"""What the parts of the gallery service share: the store, the models, and each gallery's cache."""

import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import faiss
from sqlalchemy import select
from sqlalchemy.orm import Session

from curvelens.models.errors import InputError, NotFoundError, StoreError
from curvelens.models.images.crop import Box
from curvelens.models.images.sources import ImageSource
from curvelens.models.progress import ProgressCallback, no_progress
from curvelens.serving.galleries.index.cache import Cache
from curvelens.serving.galleries.matching.calibration import Evidence, gather_evidence, on_unseen_cameras
from curvelens.serving.galleries.redecoding import Redecoder, is_outdated
from curvelens.serving.galleries.results import Calibration
from curvelens.serving.galleries.storage.bundles import GalleryModels
from curvelens.serving.galleries.storage.rows import Vectors, current_gallery, gallery_named
from curvelens.serving.inference.engine import Engine
from curvelens.serving.inference.model import Model
from curvelens.serving.results import Failure
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import GalleryRow

_MOST_CACHED = 16
_QUERIES_FOR_THREADS = 8


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    redecoding: threading.Lock = field(default_factory=threading.Lock)
    identity: tuple[int, str, int] | None = None
    cache: Cache | None = None
    calibrated: tuple[int, Evidence, Calibration] | None = None
    gathered_at: float = -math.inf
    taught: tuple[int, Any] | None = None


class View(NamedTuple):
    """A gallery at one moment, and a cache that is exactly at that moment."""

    session: Session
    gallery: GalleryRow
    model: Model
    cache: Cache
    slot: _Slot
    to_store: list[Evidence]


class GalleryRegistry:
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

    def redecode(self, name: str, report: ProgressCallback = no_progress) -> None:
        """Bring the vectors that an older decoder made up to date. One thread does it, and the others wait."""
        with self.database.reading() as session:
            outdated = is_outdated(gallery_named(session, name))
        if outdated:
            with self._slot(name).redecoding:
                Redecoder(self.engine, self.database, self.models).run(name, report)

    @contextmanager
    def view(self, name: str, *, queries: int = 1) -> Iterator[View]:
        """A view whose vectors are all as today's decoder makes them."""
        while True:
            with self.view_as_stored(name, queries=queries) as view:
                if not is_outdated(view.gallery):
                    yield view
                    return
            self.redecode(name)

    @contextmanager
    def view_as_stored(self, name: str, *, queries: int = 1) -> Iterator[View]:
        """Views of one gallery take turns. Writers never wait for them: they touch the store alone."""
        with (slot := self._slot(name)).lock, self.database.reading() as session:
            try:
                gallery = current_gallery(session, name, slot.cache.gallery if slot.cache else None)
            except NotFoundError:
                self.forget(name)
                raise
            model = self.models.of(session, gallery)
            if gallery in session:  # Or a rollback would blank what the cache keeps of it.
                session.expunge(gallery)
            identity = gallery.id, gallery.model_hash, gallery.decoder_version
            if slot.cache is None or slot.identity != identity:
                slot.identity, slot.calibrated, slot.taught = identity, None, None
                slot.cache = Cache(model.kernel, use_gpu=self.engine.device == "cuda")
            faiss.omp_set_num_threads(self.engine.threads if queries > _QUERIES_FOR_THREADS else 1)
            try:
                slot.cache.follow(session, gallery)
                yield (view := View(session, gallery, model, slot.cache, slot, []))
            except InputError, NotFoundError:
                raise
            except BaseException:  # The cache may be half way through a step.
                slot.cache = slot.taught = None
                raise
        # Only now: an erasure holds the write lock while it waits for readers, so a reader must never wait for it.
        for evidence in view.to_store:
            self._keep(gallery, evidence)

    @contextmanager
    def view_with(
        self, name: str, images: Sequence[ImageSource], box: Box | None = None
    ) -> Iterator[tuple[View, list[Vectors | Failure]]]:
        """A view, and the images as its model sees them. They are embedded before the view takes its turn."""
        while True:
            _, model = self.gallery_and_model(name)
            embedded = self.engine.vectors(model, images, box)
            with self.view(name, queries=len(images)) as view:
                if view.gallery.model_hash == model.bundle.hash:  # Or it was re-embedded meanwhile.
                    yield view, embedded
                    return

    def calibrated(self, view: View, *, afresh: bool = False) -> tuple[Evidence, Calibration]:
        """Evidence that is gathered is also stored for other processes."""
        gallery, slot = view.gallery, view.slot
        if afresh or not slot.calibrated or slot.calibrated[0] != gallery.revision:
            stored = view.session.scalar(select(GalleryRow.calibration).where(GalleryRow.id == gallery.id))
            known = [Evidence(**stored)] if stored else []
            known += [slot.calibrated[1]] if slot.calibrated else []
            evidence = max(known, key=lambda each: each.edits, default=None)
            rested = time.monotonic() - slot.gathered_at
            if evidence is None or evidence.is_stale(gallery, rested) or (afresh and evidence.edits != gallery.edits):
                faiss.omp_set_num_threads(self.engine.threads)
                evidence = gather_evidence(view.session, view.cache, on_unseen_cameras(view.model.manifest.strangers))
                view.to_store.append(evidence)
                slot.gathered_at = time.monotonic()
            slot.calibrated = gallery.revision, evidence, evidence.calibration(view.model.kernel, gallery)
        return slot.calibrated[1:]

    def forget(self, name: str) -> None:
        with self._choosing:
            self._slots.pop(name, None)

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
