"""Embedding again the stored images that a newer decoder reads differently, so that they go on matching their files.

Until maintenance has stored the new vectors, each process that searches the gallery works them out in memory.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from sqlalchemy import update
from sqlalchemy.orm import Session

from curvelens.models.images import changes
from curvelens.models.images.decode import DECODER_VERSION
from curvelens.models.images.sources import ImageSource
from curvelens.models.progress import ProgressCallback, no_progress
from curvelens.serving.galleries.index import kinds
from curvelens.serving.galleries.storage import rows
from curvelens.serving.galleries.storage.bundles import GalleryModels
from curvelens.serving.galleries.storage.rows import Vectors
from curvelens.serving.inference.engine import Engine
from curvelens.serving.inference.model import Model
from curvelens.serving.inference.tasks import Task
from curvelens.serving.results import Failure
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import GalleryRow, VectorRow

_HEADS_AT_ONCE, _BYTES_AT_ONCE = 4_000, 64_000_000
_ROUNDING = 1e-5  # A smaller change in a vector is taken for float32 rounding. A judgement.
_PROGRESS = attrgetter("model_hash", "decoder_version", "redecoded_to")
_MAY_HAVE_CHANGED = Task.each(lambda image: changes.may_have_changed(image.read()))


def is_outdated(gallery: GalleryRow) -> bool:
    """Say whether some of a gallery's vectors may come from an older decoder."""
    return gallery.decoder_version < DECODER_VERSION


@dataclass(frozen=True)
class Redecoder:
    engine: Engine
    database: Database
    models: GalleryModels

    def unstored_vectors(self, gallery: GalleryRow, model: Model) -> dict[int, Vectors]:
        """Return, by key, the new vectors that the store does not have yet. Nothing is written."""
        moved, last = self._step(gallery, model, rows.key_of(gallery, gallery.redecoded_to))
        while last is not None:
            more, last = self._step(gallery, model, last)
            moved |= more
        return moved

    def store(self, name: str, report: ProgressCallback = no_progress, *, wait: bool = True) -> None:
        """Bring the stored vectors up to date. This needs no lock, and resumes after a kill.

        Each step commits its vectors together with its progress, and only if no other process has taken that step.
        """
        while True:
            with self.database.reading() as session:
                if not is_outdated(gallery := rows.gallery_named(session, name)):
                    return
                model = self.models.of(session, gallery)
            moved, last = self._step(gallery, model, rows.key_of(gallery, gallery.redecoded_to), report)
            with self.database.writing(wait=wait) as session:
                if not (now := session.get(GalleryRow, gallery.id)) or _PROGRESS(now) != _PROGRESS(gallery):
                    continue
                _replace_vectors(session, now, model, {key: moved[key] for key in rows.present_keys(session, [*moved])})
                if last is None:
                    now.decoder_version, now.redecoded_to = DECODER_VERSION, 0
                    now.revision += 1
                else:
                    now.redecoded_to = rows.number_of(last)

    def _step(
        self, gallery: GalleryRow, model: Model, after: int, report: ProgressCallback = no_progress
    ) -> tuple[dict[int, Vectors], int | None]:
        """Return the next vectors that differ from the stored ones. An image that is now refused keeps its vector."""
        with self.database.reading() as session:
            images, last = _next_suspects(session, gallery, after)
            stored = dict(zip(images, rows.read_vectors(session, [*images]), strict=True)) if images else {}
        report("Updating vectors", rows.number_of(after), gallery.last_number)
        verdicts = zip(images, self.engine.scheduler.run(_MAY_HAVE_CHANGED, [*images.values()]), strict=True)
        keys = [key for key, changed in verdicts if changed is True]
        embedded = zip(keys, self.engine.vectors(model, [images[key] for key in keys]), strict=True)
        return {key: new for key, new in embedded if not isinstance(new, Failure) and _differ(new, stored[key])}, last


def _differ(new: Vectors, old: Vectors) -> bool:
    return new.shape != old.shape or not np.allclose(new, old, rtol=_ROUNDING, atol=_ROUNDING)


def _next_suspects(session: Session, gallery: GalleryRow, after: int) -> tuple[dict[int, ImageSource], int | None]:
    """Read the next images whose headers do not prove them unchanged. Also return the last key, or None at the end."""
    images, size = dict[int, ImageSource](), 0
    heads = rows.heads_after(session, gallery, after, _HEADS_AT_ONCE, changes.HEAD_BYTES)
    for key, head in heads.items():
        if not changes.is_unchanged(head):
            images[key] = ImageSource.from_bytes(rows.read_originals(session, [key])[key])
            if (size := size + images[key].size) >= _BYTES_AT_ONCE:
                return images, key
    return images, max(heads) if len(heads) == _HEADS_AT_ONCE else None


def _replace_vectors(session: Session, gallery: GalleryRow, model: Model, moved: Mapping[int, Vectors]) -> None:
    if moved:
        session.execute(update(VectorRow), [{"key": key, "vector": rows.as_bytes(new)} for key, new in moved.items()])
        for kind in kinds.KINDS:
            kind.replace(session, gallery, model.kernel, moved)
        gallery.calibration = None
        gallery.edits += len(moved)
        gallery.revision += 1
