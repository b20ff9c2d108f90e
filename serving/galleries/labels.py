"""Listing, merging and erasing a gallery's labels, which name people or classes."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from curvelens.models.errors import InputError, NotFoundError
from curvelens.serving.galleries.fields import label_key
from curvelens.serving.galleries.options import LabelPaging, Merger
from curvelens.serving.galleries.results import LabelEntry, LabelPage
from curvelens.serving.galleries.storage import writes
from curvelens.serving.galleries.storage.rows import gallery_named
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import GalleryRow, ItemRow
from curvelens.serving.text import matches


@dataclass(frozen=True)
class Labels:
    _database: Database

    def page(self, name: str, paging: LabelPaging) -> LabelPage:
        with self._database.reading() as session:
            labels = select(ItemRow.label_key, func.min(ItemRow.key), func.count())
            labels = labels.where(ItemRow.gallery_id == gallery_named(session, name).id, ItemRow.label_key.is_not(None))
            ordered = (labels := labels.group_by(ItemRow.label_key)).order_by(ItemRow.label_key)
            if paging.search.strip():
                found = [row for row in session.execute(ordered) if matches(paging.search, row[0] or "")]
                shown, total = found[paging.offset : paging.offset + paging.limit], len(found)
            else:
                shown = list(session.execute(ordered.limit(paging.limit).offset(paging.offset)))
                total = session.scalar(select(func.count()).select_from(labels.subquery())) or 0
            firsts = select(ItemRow.key, ItemRow.label).where(ItemRow.key.in_([first for _, first, _ in shown]))
            spelling = dict(session.execute(firsts).all())
        return LabelPage(labels=[LabelEntry(label=spelling[first], size=size) for _, first, size in shown], total=total)

    def merge(self, name: str, merger: Merger) -> int:
        """Merge labels, or rename one: `into` need not exist, and its spelling becomes the label's.

        Adding an item again under its old label undoes a merge for that item. It does not undo a renaming.
        """
        if not merger.into:
            raise InputError("The label to merge into is empty.")
        with self._database.erasing() as session:
            _check_present(session, gallery := gallery_named(session, name), merger.labels)
            values = writes.labelled(merger.into)
            others = set(map(label_key, merger.labels)) - {label_key(merger.into)}
            if len(others) + _is_present(session, gallery, merger.into) > 1:
                values |= writes.merged_from(sorted(others))
            which = writes.with_labels(gallery, [*merger.labels, merger.into]) & (ItemRow.label != merger.into)
            return writes.edit_items(session, gallery, which, values)

    def delete(self, name: str, label: str) -> int:
        """Erase every item of a label, with its image and its vector."""
        with self._database.erasing() as session:
            _check_present(session, gallery := gallery_named(session, name), [label])
            return writes.remove_items(session, gallery, writes.with_labels(gallery, [label]))


def _check_present(session: Session, gallery: GalleryRow, labels: Sequence[str]) -> None:
    for label in labels:
        if not _is_present(session, gallery, label):
            raise NotFoundError(f"The gallery {gallery.name!r} has no label {label!r}.")


def _is_present(session: Session, gallery: GalleryRow, label: str) -> bool:
    return bool(session.scalar(select(ItemRow.key).where(writes.with_labels(gallery, [label])).limit(1)))
