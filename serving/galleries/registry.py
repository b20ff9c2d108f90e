"""What the parts of the gallery service share: the store, the models, and the galleries that are in memory."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from cachetools import LRUCache

from curvelens.models.errors import InputError, StoreError
from curvelens.models.hardware import available_memory
from curvelens.models.images.crop import Box
from curvelens.models.images.sources import ImageSource
from curvelens.serving.galleries.index.cache import Cache, Memo
from curvelens.serving.galleries.index.snapshot import Snapshot
from curvelens.serving.galleries.matching.calibration import calibrated
from curvelens.serving.galleries.redecoding import Redecoder, is_outdated
from curvelens.serving.galleries.results import Calibration
from curvelens.serving.galleries.storage.bundles import GalleryModels
from curvelens.serving.galleries.storage.rows import Vectors, gallery_named
from curvelens.serving.inference.engine import Engine
from curvelens.serving.inference.model import Model
from curvelens.serving.results import Failure
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import GalleryRow

_MEMORY_SHARE = 0.4  # Of the machine's memory, for the galleries of all workers. A judgement: twice the models' share.
_OVERHEAD_BYTES = 50_000  # Counted for every gallery, so that empty ones are bounded too.


class GalleryRegistry:
    """Opens snapshots, and unloads the least recently used galleries when they outgrow their share of memory.

    A snapshot never writes. If it finds something worth storing, it puts its gallery's name in `to_maintain`.
    """

    def __init__(self, engine: Engine, database: Database, scratch: Path) -> None:
        self.engine, self.database, self.scratch = engine, database, scratch
        self.models = GalleryModels(engine, scratch)
        self.redecoder = Redecoder(engine, database, self.models)
        self.to_maintain: set[str] = set()
        budget = math.ceil(_MEMORY_SHARE * available_memory() / engine.settings.workers)
        self._kept = LRUCache[str, Cache](budget, lambda cache: min(cache.nbytes + _OVERHEAD_BYTES, budget))
        self._caches = WeakValueDictionary[str, Cache]()  # Those that are kept, and those that snapshots still use.
        self._lookup = threading.Lock()

    def gallery_and_model(self, name: str) -> tuple[GalleryRow, Model]:
        with self.database.reading() as session:
            return (gallery := gallery_named(session, name)), self.models.of(session, gallery)

    @contextmanager
    def snapshot(self, name: str, *, reads_vectors: bool = True) -> Iterator[Snapshot]:
        """Open a snapshot. With `reads_vectors`, first correct in memory the vectors that an older decoder made."""
        with self._lookup:
            cache = self._caches.get(name) or self._caches.setdefault(name, Cache())
        try:
            while True:
                with self.database.reading() as session:
                    contents, memos = cache.sync(session, name)
                    model = self.models.of(session, gallery := contents.gallery)
                    snapshot = Snapshot(session, contents, memos, model, self.engine)
                    memo = memos.setdefault(Redecoder, Memo()) if reads_vectors and is_outdated(gallery) else None
                    if not memo or memo.value is not None:
                        snapshot.redecoded = memo.value if memo else {}
                        yield snapshot
                        if memo or snapshot.needs_maintenance:
                            self.to_maintain.add(name)
                        return
                with memo.lock:  # Outside the transaction, since an erasure waits for those that are open.
                    memo.value = self.redecoder.unstored_vectors(gallery, model) if memo.value is None else memo.value
        finally:
            with self._lookup:
                if not cache.latest:
                    self._kept.pop(name, None)
                elif self._caches.get(name) is cache:
                    self._kept[name] = cache  # It is measured again, since it may have grown.

    @contextmanager
    def snapshot_with(
        self, name: str, images: Sequence[ImageSource], box: Box | None = None
    ) -> Iterator[tuple[Snapshot, list[Vectors | Failure]]]:
        """Embed images with a gallery's model, then open a snapshot. A gallery in memory takes one transaction."""
        if not images:
            raise InputError("There are no images to send.", code="no_images")
        latest = cache.latest if (cache := self._caches.get(name)) else None
        model = self.models.at_hand(latest.gallery) if latest else None
        while True:
            model = model if model and model.manifest.encoder else self.gallery_and_model(name)[1]
            embedded = self.engine.vectors(model, images, box)
            with self.snapshot(name) as snapshot:
                if snapshot.gallery.model_hash == model.bundle.hash:  # It differs if the gallery has been re-embedded.
                    yield snapshot, embedded
                    return
                model = snapshot.model

    def save(self, name: str, *, afresh: bool = False, wait: bool = True) -> Calibration:
        """Store what searches would otherwise work out in each process: redecoded vectors, and the calibration."""
        self.redecoder.store(name, wait=wait)
        with self.snapshot(name) as snapshot:
            found = calibrated(snapshot, afresh=afresh)
        if not found.is_stored:
            with suppress(StoreError), self.database.writing(wait=wait) as session:  # Else it stays in memory.
                now = session.get(GalleryRow, snapshot.gallery.id)
                if now and now.model_hash == snapshot.gallery.model_hash:
                    now.calibration = found.statistics.model_dump()
                    now.revision += 1
        return found.calibration

    def save_flagged(self) -> None:
        """Save the galleries in `to_maintain`, for a process that is about to exit. It never waits for a writer."""
        for name in self.to_maintain.copy():
            with suppress(Exception):  # Only a cache is lost, which the next process works out again.
                self.save(name, wait=False)
        self.to_maintain.clear()

    def forget(self, name: str) -> None:
        with self._lookup:
            self._kept.pop(name, None)
            self._caches.pop(name, None)
        self.to_maintain.discard(name)
