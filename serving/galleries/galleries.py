"""Galleries as wholes: making, describing, tuning, moving and erasing them."""

from dataclasses import dataclass
from datetime import UTC
from typing import IO

from sqlalchemy import select
from sqlalchemy.orm import Session

from curvelens.models.errors import ConflictError
from curvelens.models.progress import ProgressCallback, no_progress
from curvelens.serving.galleries import archive
from curvelens.serving.galleries.fields import checked_name
from curvelens.serving.galleries.index.plan import index_status
from curvelens.serving.galleries.options import GallerySettings
from curvelens.serving.galleries.reembedding import reembed
from curvelens.serving.galleries.registry import GalleryRegistry
from curvelens.serving.galleries.results import Calibration, Gallery, GalleryList
from curvelens.serving.galleries.storage import lifetime
from curvelens.serving.galleries.storage.rows import find_gallery, gallery_named
from curvelens.serving.jobs.maintenance import Maintenance
from curvelens.serving.store.tables import GalleryRow


@dataclass(frozen=True)
class Galleries:
    _registry: GalleryRegistry

    def create(self, name: str, model: str = "reid") -> Gallery:
        """A gallery of that name and model that exists already is left as it is."""
        checked_name(name)
        loaded = self._registry.engine.model(model)
        with self._registry.database.writing() as session:
            gallery = find_gallery(session, name) or lifetime.new_gallery(session, name, loaded)
            if gallery.model_hash != loaded.bundle.hash and gallery.model_name != loaded.bundle.name:
                message = f"The gallery {name!r} exists, on the model {gallery.model_name}. To change that, reembed it."
                raise ConflictError(message)
            return _described(session, gallery)

    def all(self) -> GalleryList:
        with self._registry.database.reading() as session:
            named = select(GalleryRow).where(GalleryRow.name.is_not(None)).order_by(GalleryRow.name)
            return GalleryList(galleries=[_described(session, gallery) for gallery in session.scalars(named)])

    def get(self, name: str) -> Gallery:
        with self._registry.database.reading() as session:
            return _described(session, gallery_named(session, name))

    def configure(self, name: str, settings: GallerySettings) -> Gallery:
        """Only what `settings` sets is changed."""
        with self._registry.database.writing() as session:
            gallery = gallery_named(session, name)
            gallery.settings = gallery.settings | settings.model_dump(mode="json", exclude_unset=True)
            gallery.revision += 1
            return _described(session, gallery)

    def calibration(self, name: str) -> Calibration:
        with self._registry.view(name) as view:
            return self._registry.calibrated(view, afresh=True)[1]

    def delete(self, name: str) -> None:
        with self._registry.database.writing() as session:
            (gallery := gallery_named(session, name)).name = None
        self._registry.forget(name)
        lifetime.erase(self._registry.database, gallery)

    def reembed(self, name: str, model: str, report: ProgressCallback = no_progress) -> Gallery:
        reembed(self._registry, name, self._registry.engine.model(model), report)
        return self.get(name)

    def export_archive(self, name: str, file: IO[bytes], report: ProgressCallback = no_progress) -> None:
        archive.write(self._registry.database, name, file, report)

    def import_archive(self, name: str | None, file: IO[bytes], report: ProgressCallback = no_progress) -> Gallery:
        """With no name, it takes the one in the archive."""
        return self.get(archive.restore(self._registry, name, file, report))

    def finish_upkeep(self, name: str, report: ProgressCallback = no_progress) -> None:
        """Do now what a server does in the background."""
        self._registry.redecode(name, report)
        Maintenance(self._registry, report).attend(name)


def _described(session: Session, gallery: GalleryRow) -> Gallery:
    return Gallery(
        id=f"{gallery.tag}{gallery.id}",  # An import keeps the tag, and another store has the same numbers.
        name=gallery.name,
        model=gallery.model_name,
        model_hash=gallery.model_hash,
        dimensions=gallery.dimensions,
        size=gallery.size,
        revision=gallery.revision,
        created_at=gallery.created_at.replace(tzinfo=UTC),
        settings=GallerySettings(**gallery.settings),
        index=index_status(session, gallery),
    )
