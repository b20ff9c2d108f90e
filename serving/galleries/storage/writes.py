"""Changing a gallery's items and stored indexes, together with its counts and its change log."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, LargeBinary, case, delete, func, insert, literal, select, update
from sqlalchemy.orm import Session

from curvelens.models.errors import ImageError
from curvelens.models.images.sources import ImageSource, chunked
from curvelens.serving.galleries.fields import label_key
from curvelens.serving.galleries.options import Caption
from curvelens.serving.galleries.results import Addition, Source
from curvelens.serving.galleries.storage.rows import CHUNK, Vectors, as_bytes, item_id, key_of, within
from curvelens.serving.results import Failure, Notice, unread_pages
from curvelens.serving.store.tables import ChangeRow, CodeRow, GalleryRow, IndexRow, ItemRow, OriginalRow, VectorRow

_BYTES_AT_ONCE = 16_000_000


@dataclass
class NewItem:
    """An item to be added. `original` is read only as it is written, so a request's photos are never all in memory."""

    name: str
    source: Source
    caption: Caption
    digest: bytes
    original: Callable[[], bytes] | None = None
    vector: bytes = b""
    warnings: list[Notice] = field(default_factory=list)

    @classmethod
    def of_image(cls, image: ImageSource, caption: Caption) -> NewItem | Failure:
        try:
            content = image.read()
        except ImageError as error:
            return Failure.of(image.name, error)
        return cls(image.name, "image", caption, _digest(content), image.fetch, warnings=unread_pages(content))

    @classmethod
    def of_vector(cls, source: Source, caption: Caption, vector: Vectors, original: bytes = b"") -> NewItem:
        stored = as_bytes(vector)
        return cls("", source, caption, _digest(original or stored), (lambda: original) if original else None, stored)

    @cached_property
    def caption_digest(self) -> bytes:
        return _caption_digest(self.caption.label, self.caption.metadata)


class _Duplicate(NamedTuple):
    """A stored item with the same content. Its `first_caption` is kept, so that loading again undoes no correction."""

    key: int
    label: str | None
    metadata: Mapping[str, Any]
    first_caption: bytes
    merged_from: bytes | None = None

    def has_label_of(self, item: NewItem) -> bool:
        return label_key(self.label or "") == label_key(item.caption.label or "")

    def was_merged_from_label_of(self, item: NewItem) -> bool:
        if (
            not (label := item.caption.label)
            or self.has_label_of(item)
            or self.merged_from != _caption_digest(label, {})
        ):
            return False
        return item.caption_digest in (self.first_caption, _caption_digest(label, self.metadata))


def known_items(session: Session, gallery: GalleryRow, items: Sequence[NewItem]) -> list[Addition | None]:
    duplicates = _duplicates(session, gallery, items)
    return [_known(gallery, item, duplicates[item.digest]) for item in items]


def add_items(session: Session, gallery: GalleryRow, items: Sequence[NewItem]) -> list[Addition]:
    """Add the items that are new. One that a merge took from this very label returns to it, and counts as added."""
    duplicates = _duplicates(session, gallery, items)
    spellings = spelled(session, gallery, [item.caption.label for item in items])
    additions = []
    rows: list[tuple[NewItem, dict[str, Any]]] = []
    returning: dict[str | None, list[int]] = defaultdict(list)
    for item in items:
        if not (addition := _known(gallery, item, own := duplicates[item.digest])):
            label = spellings[item.caption.label]
            if merged := next((other for other in own if other.was_merged_from_label_of(item)), None):
                own.remove(merged)
                returning[label].append(merged.key)
                other = merged._replace(label=label, merged_from=None)
            else:
                key = key_of(gallery, gallery.last_number + len(rows) + 1)
                rows.append((item, item_row(gallery, key, item, label)))
                other = _Duplicate(key, label, item.caption.metadata, item.caption_digest)
            own.append(other)
            addition = _addition(gallery, item, other, own, added=True)
        additions.append(addition)
    insert_rows(session, gallery, rows)
    for label, keys in returning.items():
        edit_items(session, gallery, ItemRow.key.in_(keys), labelled(label) | {"merged_from": None})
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
    """Delete items. Their vectors, images and codes follow by cascade."""
    count = _log(session, gallery, which)
    session.connection().execute(delete(ItemRow).where(which))
    gallery.size -= count
    return count


def drop_indexes(session: Session, gallery: GalleryRow, *, keep: int = 0) -> None:
    session.execute(delete(CodeRow).where(within(gallery, CodeRow.key), CodeRow.index_id != keep))
    session.execute(delete(IndexRow).where(IndexRow.gallery_id == gallery.id, IndexRow.id != keep))
    gallery.revision += 1


def with_labels(gallery: GalleryRow, labels: Sequence[str]) -> ColumnElement[bool]:
    return (ItemRow.gallery_id == gallery.id) & ItemRow.label_key.in_(list(map(label_key, labels)))


def spelled(
    session: Session, gallery: GalleryRow, labels: Sequence[str | None], *, but: int = 0
) -> dict[str | None, str | None]:
    """Map each label to its spelling in the gallery, or else to its first one here. The item `but` is ignored."""
    given = [label for label in dict.fromkeys(labels) if label]
    known: dict[str | None, str | None] = {}
    for start in range(0, len(given), CHUNK):
        which = with_labels(gallery, given[start : start + CHUNK])
        firsts = select(func.min(ItemRow.key)).where(which, ItemRow.key != but).group_by(ItemRow.label_key)
        known |= dict(session.execute(select(ItemRow.label_key, ItemRow.label).where(ItemRow.key.in_(firsts))).all())
    return {None: None} | {label: known.setdefault(label_key(label), label) for label in given}


def labelled(label: str | None) -> dict[str, str | None]:
    return {"label": label, "label_key": label and label_key(label)}


def merged_from(labels: Sequence[str]) -> dict[str, Any]:
    """Return the update that records which of these labels an item had. After several merges, the first stays."""
    digests = {label_key(label): literal(_caption_digest(label, {}), LargeBinary) for label in labels}
    return {"merged_from": func.coalesce(ItemRow.merged_from, case(digests, value=ItemRow.label_key))}


def as_facts(metadata: Mapping[str, Any]) -> str:
    return json.dumps(metadata, ensure_ascii=False, separators=(",", ":"))


def _log(session: Session, gallery: GalleryRow, which: ColumnElement[bool]) -> int:
    gallery.revision += 1
    changed = select(literal(gallery.id), literal(gallery.revision), ItemRow.key).where(which)
    entries = insert(ChangeRow).from_select(["gallery_id", "revision", "key"], changed)
    count = session.connection().execute(entries, execution_options={"preserve_rowcount": True}).rowcount
    gallery.edits += count
    return count


def _duplicates(session: Session, gallery: GalleryRow, items: Sequence[NewItem]) -> dict[bytes, list[_Duplicate]]:
    digests = {_content(gallery, item): item.digest for item in items}
    columns = select(ItemRow.content, ItemRow.key, ItemRow.label, ItemRow.facts, ItemRow.caption, ItemRow.merged_from)
    duplicates = defaultdict(list)
    for content, key, label, facts, caption, merged in session.execute(columns.where(ItemRow.content.in_(digests))):
        duplicates[digests[content]].append(_Duplicate(key, label, json.loads(facts), caption, merged))
    return duplicates


def _known(gallery: GalleryRow, item: NewItem, duplicates: list[_Duplicate]) -> Addition | None:
    came_so = [other for other in duplicates if other.first_caption == item.caption_digest]
    same = [other for other in duplicates if _caption_digest(other.label, other.metadata) == item.caption_digest]
    same += [other for other in came_so if not other.was_merged_from_label_of(item)]
    return _addition(gallery, item, same[0], duplicates, added=False) if same else None


def _addition(
    gallery: GalleryRow, item: NewItem, own: _Duplicate, copies: list[_Duplicate], *, added: bool
) -> Addition:
    others = sorted({other.label for other in copies if other.label and other.label != own.label})
    warnings = item.warnings
    if item.caption.label and not own.has_label_of(item):
        now = f"the label {own.label!r}" if own.label else "no label"
        message = f"It is there already, and has since been given {now}. To undo that, relabel the item."
        warnings = [*warnings, Notice(code="relabelled", message=message)]
    own_id = item_id(gallery, own.key)
    return Addition(id=own_id, name=item.name, label=own.label, added=added, also_labelled=others, warnings=warnings)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]


def _content(gallery: GalleryRow, item: NewItem) -> bytes:
    return gallery.id.to_bytes(4) + item.digest


def _caption_digest(label: str | None, metadata: Mapping[str, Any]) -> bytes:
    return _digest(json.dumps([label and label_key(label), metadata], sort_keys=True).encode())[:8]
