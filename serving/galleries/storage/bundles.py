"""The store's own copies of the bundles that galleries use."""

import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from curvelens.models.bundle.folder import MANIFEST, Bundle
from curvelens.models.errors import BundleError, NotFoundError
from curvelens.serving.engine import Engine
from curvelens.serving.model import Model
from curvelens.serving.store.tables import GalleryRow, ModelFileRow


@dataclass
class GalleryModels:
    """Finds a gallery's model by its hash: among the installed ones, or else in the store."""

    engine: Engine
    scratch: Path
    _by_hash: dict[str, Model] = field(default_factory=dict)
    _loading: threading.Lock = field(default_factory=threading.Lock)

    def of(self, session: Session, gallery: GalleryRow) -> Model:
        with self._loading:
            if gallery.model_hash not in self._by_hash:
                self._by_hash[gallery.model_hash] = self._installed(gallery) or self._stored(session, gallery)
        return self._by_hash[gallery.model_hash]

    def _installed(self, gallery: GalleryRow) -> Model | None:
        try:
            model = self.engine.model(gallery.model_name)
        except (NotFoundError, BundleError):
            return None
        return model if model.bundle.hash == gallery.model_hash else None

    def _stored(self, session: Session, gallery: GalleryRow) -> Model:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            for name, content in bundle_files(session, gallery.model_hash).items():
                Path(folder, name).write_bytes(content)
            return Model(Bundle.open(Path(folder)), self.engine.device)


def bundle_files(session: Session, model_hash: str) -> dict[str, bytes]:
    files = select(ModelFileRow.name, ModelFileRow.content).where(ModelFileRow.model_hash == model_hash)
    return dict(session.execute(files).all())


def keep_bundle(session: Session, bundle: Bundle) -> None:
    if not session.scalar(select(ModelFileRow.name).where(ModelFileRow.model_hash == bundle.hash).limit(1)):
        for name in (MANIFEST, *bundle.manifest.files):
            session.add(ModelFileRow(model_hash=bundle.hash, name=name, content=(bundle.folder / name).read_bytes()))


def drop_unused_bundles(session: Session) -> None:
    session.execute(delete(ModelFileRow).where(ModelFileRow.model_hash.not_in(select(GalleryRow.model_hash))))
