"""Creating a gallery's row, and erasing a gallery."""

import secrets
from datetime import UTC, datetime

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from curvelens.models.images.decode import DECODER_VERSION
from curvelens.serving.galleries.storage.bundles import drop_unused_bundles, keep_bundle
from curvelens.serving.galleries.storage.rows import CHUNK, within
from curvelens.serving.inference.model import Model
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import GalleryRow, ItemRow

_TAG_LETTERS = "bcdfghjklmnpqrstvwxz"  # Without vowels, a tag spells no word, and no month for a spreadsheet.


def new_gallery(session: Session, name: str | None, model: Model) -> GalleryRow:
    keep_bundle(session, model.bundle)
    gallery = GalleryRow(
        name=name,
        tag="".join(secrets.choice(_TAG_LETTERS) for _ in range(5)),
        created_at=datetime.now(UTC).replace(tzinfo=None),
        model_name=model.bundle.name,
        model_hash=model.bundle.hash,
        dimensions=model.dimensions,
        decoder_version=DECODER_VERSION,
    )
    session.add(gallery)
    session.flush()
    return gallery


def erase(database: Database, gallery: GalleryRow) -> None:
    """Erase a gallery whose name has been removed, in short transactions, so that other writers get their turns."""
    some = select(ItemRow.key).where(within(gallery, ItemRow.key)).limit(CHUNK)
    while True:
        with database.writing() as session:
            if not session.connection().execute(delete(ItemRow).where(ItemRow.key.in_(some))).rowcount:
                break
    with database.erasing() as session:
        session.execute(delete(GalleryRow).where(GalleryRow.id == gallery.id))
        drop_unused_bundles(session)
