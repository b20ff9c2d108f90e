"""Reading galleries, items and stored indexes from the store.

An item's key has its gallery's id in the high bits and its serial number in the low 40, so a gallery is one key range
of every table. Its public id joins the gallery's random tag to that number, and so survives an export.
"""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json
from sqlalchemy import ColumnElement, LargeBinary, Select, bindparam, func, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from curvelens.models.errors import InputError, NotFoundError
from curvelens.models.geometry.kernels import Kernel
from curvelens.serving.store.tables import CodeRow, GalleryRow, IndexRow, ItemRow, OriginalRow, VectorRow

Keys = NDArray[np.int64]
Vectors = NDArray[np.float32]

NUMBER_BITS = 40
CHUNK = 4_000
_CODES_AT_ONCE = 50_000
_PART_ITEMS, _PART_BYTES = 1_000, 64_000_000
_LARGEST_NUMBER = 1e15  # Past this, a squared distance is infinite in float32.

_NAMED = select(GalleryRow).where(GalleryRow.name == bindparam("name"))
_VERSION = select(GalleryRow.id, GalleryRow.revision).where(GalleryRow.name == bindparam("name"))


def find_gallery(session: Session, name: str) -> GalleryRow | None:
    return session.scalar(_NAMED, {"name": name})


def gallery_named(session: Session, name: str) -> GalleryRow:
    if gallery := find_gallery(session, name):
        return gallery
    raise NotFoundError(f"There is no gallery {name!r}.")


def current_gallery(session: Session, name: str, known: GalleryRow | None) -> GalleryRow:
    """Return `known` itself if its revision is still current, which is quicker than loading the whole row."""
    if known and session.connection().execute(_VERSION, {"name": name}).first() == (known.id, known.revision):
        return known
    return gallery_named(session, name)


def still_there(session: Session, gallery: GalleryRow) -> GalleryRow:
    """Read a gallery again by its id, so that another that has taken its name is never returned."""
    if (now := session.get(GalleryRow, gallery.id)) and now.name:
        return now
    raise NotFoundError(f"The gallery {gallery.name!r} has been deleted.")


def checked_vectors(gallery: GalleryRow, kernel: Kernel, vectors: Sequence[Vectors] | Vectors) -> Vectors:
    """Stack a caller's vectors into a matrix, after checking that the gallery's model could have made each."""
    for place, vector in enumerate(vectors, 1):
        if len(vector) != gallery.dimensions:
            message = f"Vector {place} has {len(vector):,} numbers, and this gallery's have {gallery.dimensions:,}."
            raise InputError(message, code="invalid_vector")
    matrix = np.asarray(vectors, np.float32).reshape(len(vectors), gallery.dimensions)
    if not (finite := (np.abs(matrix) < _LARGEST_NUMBER).all(axis=1)).all():
        message = f"Vector {finite.argmin() + 1} holds NaN, infinity or a number above {_LARGEST_NUMBER:g}."
        raise InputError(message, code="invalid_vector")
    if not (fits := kernel.admits(matrix)).all():
        message = f"Vector {fits.argmin() + 1} does not lie in the space of the model {gallery.model_name}."
        raise InputError(message, code="invalid_vector")
    return matrix


def key_of(gallery: GalleryRow, number: int) -> int:
    return gallery.id << NUMBER_BITS | number


def number_of(key: int) -> int:
    return key % (1 << NUMBER_BITS)


def item_id(gallery: GalleryRow, key: int) -> str:
    return f"{gallery.tag}-{number_of(key)}"


def parse_id(gallery: GalleryRow, item: str) -> int:
    """Return the key that a public id stands for, whether or not the item still exists."""
    if parts := re.fullmatch(rf"{gallery.tag}-([0-9]{{1,12}})", item):
        return key_of(gallery, int(parts[1]))
    raise _no_item(gallery, item)


def present_keys(session: Session, keys: Sequence[int]) -> set[int]:
    return set(session.scalars(select(ItemRow.key).where(ItemRow.key.in_(keys))))


def existing_keys(session: Session, gallery: GalleryRow, items: Sequence[str]) -> list[int]:
    present = present_keys(session, keys := [parse_id(gallery, item) for item in items])
    for item, key in zip(items, keys, strict=True):
        if key not in present:
            raise _no_item(gallery, item)
    return keys


def within(gallery: GalleryRow, key: InstrumentedAttribute[int], *, after: int = 0) -> ColumnElement[bool]:
    return key.between(max(after, key_of(gallery, 0)) + 1, key_of(gallery, (1 << NUMBER_BITS) - 1))


def in_chunks(session: Session, statement: Select[*tuple[Any, ...]], size: int = CHUNK) -> Iterator[list[list[Any]]]:
    """Yield each chunk of rows as columns, straight from the driver: SQLAlchemy takes seconds for a million rows."""
    # PostgreSQL's driver would fetch every row at once. To stream them, SQLAlchemy must keep the cursor to itself.
    streams = (connection := session.connection()).dialect.supports_server_side_cursors
    with connection.execute(statement, execution_options={"yield_per": size} if streams else {}) as result:
        while rows := (result if streams else result.cursor).fetchmany(size):
            yield [[row[column] for row in rows] for column in range(len(rows[0]))]


def as_matrix(vectors: Sequence[bytes]) -> Vectors:
    return np.frombuffer(b"".join(vectors), "<f4").reshape(len(vectors), -1)


def as_bytes(vector: Vectors) -> bytes:
    return vector.astype("<f4", copy=False).tobytes()


def vectors_after(
    session: Session, gallery: GalleryRow, after: int, limit: int | None = None
) -> Iterator[tuple[Keys, Vectors]]:
    statement = select(VectorRow.key, VectorRow.vector).where(within(gallery, VectorRow.key, after=after))
    for keys, vectors in in_chunks(session, statement.order_by(VectorRow.key).limit(limit)):
        yield np.array(keys, np.int64), as_matrix(vectors)


def keys_after(session: Session, gallery: GalleryRow, after: int) -> Keys:
    statement = select(ItemRow.key).where(within(gallery, ItemRow.key, after=after)).order_by(ItemRow.key)
    return np.fromiter(chain.from_iterable(keys for (keys,) in in_chunks(session, statement)), np.int64)


def finished_index(session: Session, gallery: GalleryRow) -> IndexRow | None:
    finished = select(IndexRow).where(IndexRow.gallery_id == gallery.id, IndexRow.tuning.is_not(None))
    return session.scalar(finished.order_by(IndexRow.id.desc()).limit(1))


def codes_of(session: Session, gallery: GalleryRow, index_id: int) -> Iterator[tuple[Keys, Sequence[bytes]]]:
    statement = select(CodeRow.key, CodeRow.code).where(within(gallery, CodeRow.key), CodeRow.index_id == index_id)
    for keys, codes in in_chunks(session, statement.order_by(CodeRow.key), _CODES_AT_ONCE):
        yield np.array(keys, np.int64), codes


def next_part(session: Session, gallery: GalleryRow, after: int) -> list[int]:
    """Return the keys of the next items, as many as fit in memory together with their images."""
    sized = select(ItemRow.key, func.coalesce(func.length(OriginalRow.content), 0)).outerjoin(OriginalRow)
    following = sized.where(within(gallery, ItemRow.key, after=after)).order_by(ItemRow.key).limit(_PART_ITEMS)
    found = session.execute(following).all()
    fit = int(np.searchsorted(np.cumsum([size for _, size in found]), _PART_BYTES))
    return [key for key, _ in found[: max(1, fit)]]


def read_originals(session: Session, keys: Sequence[int]) -> dict[int, bytes]:
    return dict(session.execute(select(OriginalRow.key, OriginalRow.content).where(OriginalRow.key.in_(keys))).all())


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


def read_vectors(session: Session, keys: Sequence[int]) -> Vectors:
    """Return the vectors in the order of `keys`. There must be at least one key, and all must exist."""
    found = dict(_by_keys(session, "key, vector FROM vectors", keys))
    return as_matrix([found[key] for key in keys])


def read_fields(session: Session, gallery: GalleryRow, keys: Sequence[int]) -> list[dict[str, Any]]:
    """Return the fields of an `Item` for each key, in their order."""
    found = {
        key: {"id": item_id(gallery, key), "label": label, "metadata": from_json(facts), "name": name, "source": kind}
        for key, label, facts, name, kind in _by_keys(session, "key, label, facts, name, source FROM items", keys)
    }
    return [found[key] for key in keys]


def _by_keys(session: Session, columns: str, keys: Sequence[int]) -> Iterator[Any]:
    """Select rows by key in raw SQL. Every search does this twice, and SQLAlchemy takes longer than the query."""
    for start in range(0, len(keys), CHUNK):
        listed = ",".join(f"{key:d}" for key in keys[start : start + CHUNK])
        with closing(session.connection().connection.cursor()) as cursor:
            cursor.execute(f"SELECT {columns} WHERE key IN ({listed})")
            yield from cursor.fetchall()


def _no_item(gallery: GalleryRow, item: str) -> NotFoundError:
    return NotFoundError(f"The gallery {gallery.name!r} has no item {item!r}.")
