"""A gallery's labels: people, or classes."""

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


@dataclass(frozen=True)
class Labels:
    _database: Database

    def page(self, name: str, paging: LabelPaging) -> LabelPage:
        with self._database.reading() as session:
            found = ItemRow.label_key.contains(label_key(paging.search), autoescape=True)
            labels = select(func.min(ItemRow.key).label("first"), func.count().label("size"), ItemRow.label_key)
            labels = labels.where(ItemRow.gallery_id == gallery_named(session, name).id, found).group_by(
                ItemRow.label_key
            )
            shown = labels.order_by(ItemRow.label_key).limit(paging.limit).offset(paging.offset).subquery()
            entries = select(ItemRow.label, shown.c.size).join(shown, shown.c.first == ItemRow.key)
            return LabelPage(
                labels=[
                    LabelEntry(label=label, size=size)
                    for label, size in session.execute(entries.order_by(shown.c.label_key))
                ],
                total=session.scalar(select(func.count()).select_from(labels.subquery())) or 0,
            )

    def merge(self, name: str, merger: Merger) -> int:
        """Also renames: `into` need not exist, and its spelling becomes the label's."""
        if not merger.into:
            raise InputError("The label to merge into is empty.")
        with self._database.erasing() as session:
            _check_present(session, gallery := gallery_named(session, name), merger.labels)
            which = writes.with_labels(gallery, [*merger.labels, merger.into]) & (ItemRow.label != merger.into)
            return writes.edit_items(session, gallery, which, writes.labelled(merger.into))

    def delete(self, name: str, label: str) -> int:
        """Erase every item of a label, with its image and its vector."""
        with self._database.erasing() as session:
            _check_present(session, gallery := gallery_named(session, name), [label])
            return writes.remove_items(session, gallery, writes.with_labels(gallery, [label]))


def _check_present(session: Session, gallery: GalleryRow, labels: Sequence[str]) -> None:
    for label in labels:
        if not session.scalar(select(ItemRow.key).where(writes.with_labels(gallery, [label])).limit(1)):
            raise NotFoundError(f"The gallery {gallery.name!r} has no label {label!r}.")
