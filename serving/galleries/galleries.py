"""Operations on whole galleries: creating, describing, configuring, exporting and erasing them."""

from dataclasses import dataclass
from datetime import UTC
from typing import IO

from sqlalchemy import select
from sqlalchemy.orm import Session

from curvelens.models.errors import ConflictError
from curvelens.models.progress import ProgressCallback, no_progress
from curvelens.serving.galleries import archive
from curvelens.serving.galleries.fields import checked_name
from curvelens.serving.galleries.index.kinds import index_status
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
        """Create a gallery, or return the one that has this name and model already."""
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
        """Change only what `settings` sets."""
        with self._registry.database.writing() as session:
            gallery = gallery_named(session, name)
            gallery.settings = gallery.settings | settings.model_dump(mode="json", exclude_unset=True)
            gallery.revision += 1
            return _described(session, gallery)

    def calibration(self, name: str) -> Calibration:
        """Fit the match threshold to the items as they are now, and store it for every process."""
        return self._registry.save(name, afresh=True)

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
        """Import a gallery under `name`, or else under the name in the archive."""
        return self.get(archive.restore(self._registry, name, file, report))

    def finish_upkeep(self, name: str, report: ProgressCallback = no_progress) -> None:
        """Do now the maintenance that a server does in the background."""
        Maintenance(self._registry, report).maintain(name)


def _described(session: Session, gallery: GalleryRow) -> Gallery:
    return Gallery(
        id=f"{gallery.tag}{gallery.id}",  # Neither is unique alone: an import keeps the tag, and stores share ids.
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
