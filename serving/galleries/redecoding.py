"""Embedding again the stored images that a newer decoder reads differently, so that they go on matching their files.

Each step commits its vectors together with how far it has come, and only if no other process has taken that step. So
it needs no lock, and goes on after a kill from where it was.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from curvelens.models.geometry.kernels import Kernel
from curvelens.models.images import changes
from curvelens.models.images.decode import DECODER_VERSION
from curvelens.models.images.sources import ImageSource
from curvelens.models.progress import ProgressCallback
from curvelens.serving.galleries.index.building import replace_codes
from curvelens.serving.galleries.storage import rows
from curvelens.serving.galleries.storage.bundles import GalleryModels
from curvelens.serving.galleries.storage.heads import heads_after
from curvelens.serving.galleries.storage.rows import Vectors
from curvelens.serving.inference.engine import Engine
from curvelens.serving.inference.model import Model
from curvelens.serving.results import Failure
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import GalleryRow, VectorRow

_HEADS_AT_ONCE = 4_000
_BYTES_AT_ONCE = 64_000_000
_ROUNDING = 1e-5


def is_outdated(gallery: GalleryRow) -> bool:
    """Say whether some of a gallery's vectors may come from an older decoder."""
    return gallery.decoder_version < DECODER_VERSION


@dataclass(frozen=True)
class Redecoder:
    """Brings galleries up to today's decoder."""

    engine: Engine
    database: Database
    models: GalleryModels

    def run(self, name: str, report: ProgressCallback) -> None:
        """Return once the gallery is up to date, whoever has made it so."""
        while True:
            with self.database.reading() as session:
                if not is_outdated(gallery := rows.gallery_named(session, name)):
                    return
                model = self.models.of(session, gallery)
                originals, last = _next_candidates(session, gallery)
            report("Updating vectors", gallery.redecoded_to, gallery.last_number)
            vectors = self._embedded(model, originals)
            with self.database.writing() as session:
                now = session.get(GalleryRow, gallery.id)
                if not now or _progress(now) != _progress(gallery):
                    continue
                _replace_vectors(session, now, model.kernel, vectors)
                if last is None:
                    now.decoder_version, now.redecoded_to = DECODER_VERSION, 0
                    now.revision += 1
                else:
                    now.redecoded_to = rows.number_of(last)

    def _embedded(self, model: Model, originals: Mapping[int, bytes]) -> dict[int, Vectors]:
        """An image that the decoder now refuses is left out, and so keeps its vector."""
        changed = {
            key: ImageSource.from_bytes(data) for key, data in originals.items() if changes.may_have_changed(data)
        }
        vectors = self.engine.vectors(model, list(changed.values())) if changed else []
        return {key: vector for key, vector in zip(changed, vectors, strict=True) if not isinstance(vector, Failure)}


def _progress(gallery: GalleryRow) -> tuple[str, int, int]:
    return gallery.model_hash, gallery.decoder_version, gallery.redecoded_to


def _next_candidates(session: Session, gallery: GalleryRow) -> tuple[dict[int, bytes], int | None]:
    """Read the next images that their headers do not clear. Also give the last key looked at, or None at the end."""
    after, originals, size = rows.key_of(gallery, gallery.redecoded_to), dict[int, bytes](), 0
    heads = heads_after(session, gallery, after, _HEADS_AT_ONCE, changes.HEAD_BYTES)
    for key, head in heads.items():
        if not changes.is_unchanged(head):
            originals |= rows.read_originals(session, [key])
            if (size := size + len(originals[key])) >= _BYTES_AT_ONCE:
                return originals, key
    return originals, max(heads) if len(heads) == _HEADS_AT_ONCE else None


def _replace_vectors(session: Session, gallery: GalleryRow, kernel: Kernel, vectors: Mapping[int, Vectors]) -> None:
    stored = session.execute(select(VectorRow.key, VectorRow.vector).where(VectorRow.key.in_(vectors)))
    moved = {
        key: vectors[key]
        for key, old in stored
        if not np.allclose(vectors[key], rows.as_matrix([old])[0], rtol=_ROUNDING, atol=_ROUNDING)
    }
    if moved:
        entries = [{"key": key, "vector": rows.as_bytes(vector)} for key, vector in moved.items()]
        session.execute(update(VectorRow), entries)
        replace_codes(session, gallery, kernel, moved)
        gallery.calibration = None
        gallery.edits += len(moved)
        gallery.revision += 1
