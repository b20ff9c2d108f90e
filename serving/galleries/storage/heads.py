"""The first bytes of stored images, read without the rest."""

import sqlite3

from sqlalchemy import LargeBinary, func, select
from sqlalchemy.orm import Session

from curvelens.serving.galleries.storage.rows import within
from curvelens.serving.store.tables import GalleryRow, ItemRow, OriginalRow


def heads_after(session: Session, gallery: GalleryRow, after: int, count: int, length: int) -> dict[int, bytes]:
    """Read `length` bytes of each of the `count` images that follow a key, in the order of their keys."""
    images = select(ItemRow.key).where(within(gallery, ItemRow.key, after=after), ItemRow.source == "image")
    images = images.order_by(ItemRow.key).limit(count)
    driver = session.connection().connection.driver_connection
    if not isinstance(driver, sqlite3.Connection):
        heads = select(OriginalRow.key, func.substr(OriginalRow.content, 1, length, type_=LargeBinary))
        return dict(session.execute(heads.where(OriginalRow.key.in_(images)).order_by(OriginalRow.key)).all())

    def head(key: int) -> bytes:
        # SQLite's `substr` would load the whole photo first.
        with driver.blobopen(OriginalRow.__tablename__, "content", key, readonly=True) as blob:
            return blob.read(length)

    return {key: head(key) for key in session.scalars(images).all()}
