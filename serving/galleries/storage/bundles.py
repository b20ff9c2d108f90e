"""The store's own copies of the bundles that galleries use."""

from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from curvelens.models.bundle.folder import MANIFEST, Bundle
from curvelens.models.errors import BundleError, NotFoundError
from curvelens.serving.inference.engine import Engine
from curvelens.serving.inference.model import Model
from curvelens.serving.store.tables import GalleryRow, ModelFileRow


@dataclass(frozen=True)
class GalleryModels:
    """Finds a gallery's model by its hash: among the installed ones, or else in the store."""

    engine: Engine
    scratch: Path

    def of(self, session: Session, gallery: GalleryRow) -> Model:
        return self.at_hand(gallery) or self.engine.cached(_key(gallery), lambda: self._stored(session, gallery))

    def at_hand(self, gallery: GalleryRow) -> Model | None:
        """Return the model only if that takes no reading of the store."""
        try:
            model = self.engine.loaded(_key(gallery)) or self.engine.named(gallery.model_name)
        except NotFoundError, BundleError:
            return None
        return model if model.bundle.hash == gallery.model_hash else None

    def _stored(self, session: Session, gallery: GalleryRow) -> Bundle:
        """Unpack the stored bundle into a lasting folder, since a model opens some of its files only at their use."""

        def write(draft: Path) -> None:
            for name, content in bundle_files(session, gallery.model_hash).items():
                (draft / name).write_bytes(content)

        return Bundle.cached(self.scratch / gallery.model_hash, gallery.model_name, write)


def _key(gallery: GalleryRow) -> str:
    return f"stored:{gallery.model_hash}"  # No model's name has a colon.


def bundle_files(session: Session, model_hash: str) -> dict[str, bytes]:
    files = select(ModelFileRow.name, ModelFileRow.content).where(ModelFileRow.model_hash == model_hash)
    return dict(session.execute(files).all())


def keep_bundle(session: Session, bundle: Bundle) -> None:
    if not session.scalar(select(ModelFileRow.name).where(ModelFileRow.model_hash == bundle.hash).limit(1)):
        for name in (MANIFEST, *bundle.manifest.files):
            session.add(ModelFileRow(model_hash=bundle.hash, name=name, content=(bundle.folder / name).read_bytes()))


def drop_unused_bundles(session: Session) -> None:
    session.execute(delete(ModelFileRow).where(ModelFileRow.model_hash.not_in(select(GalleryRow.model_hash))))
