"""The store's own copies of the bundles that galleries use."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from curvelens.models.bundle.folder import MANIFEST, Bundle, staged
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
        key = f"stored:{gallery.model_hash}"  # No model's name has a colon.
        return (
            self.engine.loaded(key)
            or self._installed(gallery)
            or self.engine.cached(key, lambda: self._stored(session, gallery))
        )

    def _installed(self, gallery: GalleryRow) -> Model | None:
        try:
            model = self.engine.named(gallery.model_name)
        except NotFoundError, BundleError:
            return None
        return model if model.bundle.hash == gallery.model_hash else None

    def _stored(self, session: Session, gallery: GalleryRow) -> Bundle:
        """Unpacked once, since a model reads some of its files only when it needs them."""
        folder = self.scratch / gallery.model_hash / "model"
        folder.parent.mkdir(exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            with suppress(BundleError):
                return Bundle.open(folder)
            shutil.rmtree(folder, ignore_errors=True)
            with staged(folder) as draft:
                for name, content in bundle_files(session, gallery.model_hash).items():
                    (draft / name).write_bytes(content)
            return Bundle.open(folder)


def bundle_files(session: Session, model_hash: str) -> dict[str, bytes]:
    files = select(ModelFileRow.name, ModelFileRow.content).where(ModelFileRow.model_hash == model_hash)
    return dict(session.execute(files).all())


def keep_bundle(session: Session, bundle: Bundle) -> None:
    if not session.scalar(select(ModelFileRow.name).where(ModelFileRow.model_hash == bundle.hash).limit(1)):
        for name in (MANIFEST, *bundle.manifest.files):
            session.add(ModelFileRow(model_hash=bundle.hash, name=name, content=(bundle.folder / name).read_bytes()))


def drop_unused_bundles(session: Session) -> None:
    session.execute(delete(ModelFileRow).where(ModelFileRow.model_hash.not_in(select(GalleryRow.model_hash))))
