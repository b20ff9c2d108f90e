"""Changing a gallery's items, with the counts and the log that must change along with them."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, delete, func, insert, literal, select, update
from sqlalchemy.orm import Session

from curvelens.models.errors import ImageError
from curvelens.models.images.sources import ImageSource, chunked
from curvelens.serving.galleries.fields import label_key
from curvelens.serving.galleries.options import Caption, Description
from curvelens.serving.galleries.results import Addition, Source
from curvelens.serving.galleries.storage.rows import CHUNK, item_id, key_of
from curvelens.serving.results import Failure
from curvelens.serving.store.tables import ChangeRow, GalleryRow, ItemRow, OriginalRow, VectorRow

_BYTES_AT_ONCE = 16_000_000


@dataclass
class NewItem:
    """`original` is read again only as it is written, so that a request's photos are never all in memory."""

    name: str
    source: Source
    caption: Caption
    digest: bytes
    original: Callable[[], bytes] | None = None
    vector: bytes = b""

    @classmethod
    def of_image(cls, image: ImageSource, caption: Caption) -> NewItem | Failure:
        try:
            return cls(image.name, "image", caption, _digest(image.read()), image.fetch)
        except ImageError as error:
            return Failure.of(image.name, error)

    @classmethod
    def of_vector(cls, vector: bytes, caption: Caption) -> NewItem:
        return cls.restored("", "vector", caption, b"", vector)

    @classmethod
    def of_description(cls, described: Description, vector: bytes) -> NewItem:
        attributes = json.dumps(described.attributes, sort_keys=True).encode()
        return cls.restored("", "attributes", Caption(label=described.label), attributes, vector)

    @classmethod
    def restored(cls, name: str, source: Source, caption: Caption, original: bytes, vector: bytes) -> NewItem:
        return cls(name, source, caption, _digest(original or vector), (lambda: original) if original else None, vector)

    @cached_property
    def caption_digest(self) -> bytes:
        return _caption_digest(self.caption.label, self.caption.metadata)


class _Twin(NamedTuple):
    """An item with the same content. It keeps the caption that it came with, so that a reload undoes no correction."""

    key: int
    label: str | None
    captions: tuple[bytes, ...]


def known_items(session: Session, gallery: GalleryRow, items: Sequence[NewItem]) -> list[Addition | None]:
    twins = _twins(session, gallery, items)
    return [_known(gallery, item, twins[item.digest]) for item in items]


def add_items(session: Session, gallery: GalleryRow, items: Sequence[NewItem]) -> list[Addition]:
    twins = _twins(session, gallery, items)
    spellings = spelled(session, gallery, [item.caption.label for item in items])
    additions = []
    rows: list[tuple[NewItem, dict[str, Any]]] = []
    for item in items:
        if not (addition := _known(gallery, item, twins[item.digest])):
            key, label = key_of(gallery, gallery.last_number + len(rows) + 1), spellings[item.caption.label]
            rows.append((item, item_row(gallery, key, item, label)))
            twins[item.digest].append(twin := _Twin(key, label, (item.caption_digest,)))
            addition = _addition(gallery, item, twin, twins[item.digest], added=True)
        additions.append(addition)
    insert_rows(session, gallery, rows)
    return additions


def item_row(gallery: GalleryRow, key: int, item: NewItem, label: str | None) -> dict[str, Any]:
    return {
        "key": key,
        "gallery_id": gallery.id,
        "content": _content(gallery, item),
        "caption": item.caption_digest,
        "facts": as_facts(item.caption.metadata),
        "name": item.name,
        "source": item.source,
        **labelled(label),
    }


def insert_rows(session: Session, gallery: GalleryRow, rows: Sequence[tuple[NewItem, dict[str, Any]]]) -> None:
    if not rows:
        return
    connection = session.connection()
    connection.execute(insert(ItemRow), [row for _, row in rows])
    connection.execute(insert(VectorRow), [{"key": row["key"], "vector": item.vector} for item, row in rows])
    originals = (ImageSource.from_bytes(item.original(), str(row["key"])) for item, row in rows if item.original)
    for some in chunked(originals, CHUNK, _BYTES_AT_ONCE):
        connection.execute(insert(OriginalRow), [{"key": int(each.name), "content": each.fetch()} for each in some])
    gallery.last_number = rows[-1][1]["key"] - key_of(gallery, 0)
    gallery.size += len(rows)
    gallery.edits += len(rows)
    gallery.revision += 1


def edit_items(session: Session, gallery: GalleryRow, which: ColumnElement[bool], values: Mapping[str, Any]) -> int:
    count = _log(session, gallery, which)
    session.connection().execute(update(ItemRow).where(which).values(values))
    return count


def remove_items(session: Session, gallery: GalleryRow, which: ColumnElement[bool]) -> int:
    """Vectors, images and codes go with them."""
    count = _log(session, gallery, which)
    session.connection().execute(delete(ItemRow).where(which))
    gallery.size -= count
    return count


def with_labels(gallery: GalleryRow, labels: Sequence[str]) -> ColumnElement[bool]:
    return (ItemRow.gallery_id == gallery.id) & ItemRow.label_key.in_(list(map(label_key, labels)))


def spelled(
    session: Session, gallery: GalleryRow, labels: Sequence[str | None], *, but: int = 0
) -> dict[str | None, str | None]:
    """Each label as the gallery spells it already, or else as it first comes. The item `but` has no say."""
    given = [label for label in dict.fromkeys(labels) if label]
    known: dict[str | None, str | None] = {}
    for start in range(0, len(given), CHUNK):
        which = with_labels(gallery, given[start : start + CHUNK])
        firsts = select(func.min(ItemRow.key)).where(which, ItemRow.key != but).group_by(ItemRow.label_key)
        known |= dict(session.execute(select(ItemRow.label_key, ItemRow.label).where(ItemRow.key.in_(firsts))).all())
    return {None: None} | {label: known.setdefault(label_key(label), label) for label in given}


def labelled(label: str | None) -> dict[str, str | None]:
    return {"label": label, "label_key": label and label_key(label)}


def as_facts(metadata: Mapping[str, Any]) -> str:
    return json.dumps(metadata, ensure_ascii=False, separators=(",", ":"))


def _log(session: Session, gallery: GalleryRow, which: ColumnElement[bool]) -> int:
    gallery.revision += 1
    changed = select(literal(gallery.id), literal(gallery.revision), ItemRow.key).where(which)
    entries = insert(ChangeRow).from_select(["gallery_id", "revision", "key"], changed)
    count = session.connection().execute(entries, execution_options={"preserve_rowcount": True}).rowcount
    gallery.edits += count
    return count


def _twins(session: Session, gallery: GalleryRow, items: Sequence[NewItem]) -> dict[bytes, list[_Twin]]:
    digests = {_content(gallery, item): item.digest for item in items}
    columns = select(ItemRow.content, ItemRow.key, ItemRow.label, ItemRow.facts, ItemRow.caption)
    twins = defaultdict(list)
    for content, key, label, facts, caption in session.execute(columns.where(ItemRow.content.in_(digests))):
        twins[digests[content]].append(_Twin(key, label, (caption, _caption_digest(label, json.loads(facts)))))
    return twins


def _known(gallery: GalleryRow, item: NewItem, twins: list[_Twin]) -> Addition | None:
    same = next((twin for twin in twins if item.caption_digest in twin.captions), None)
    return same and _addition(gallery, item, same, twins, added=False)


def _addition(gallery: GalleryRow, item: NewItem, own: _Twin, twins: list[_Twin], *, added: bool) -> Addition:
    others = sorted({twin.label for twin in twins if twin.label and twin.label != own.label})
    return Addition(id=item_id(gallery, own.key), name=item.name, label=own.label, added=added, also_labelled=others)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]


def _content(gallery: GalleryRow, item: NewItem) -> bytes:
    return gallery.id.to_bytes(4) + item.digest


def _caption_digest(label: str | None, metadata: Mapping[str, Any]) -> bytes:
    return hashlib.sha256(json.dumps([label and label_key(label), metadata], sort_keys=True).encode()).digest()[:8]
