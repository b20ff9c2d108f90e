"""Adding, reading, correcting and deleting a gallery's items."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from curvelens.models.errors import InputError, NotFoundError
from curvelens.models.images.sources import ImageSource
from curvelens.models.validation import checked
from curvelens.serving.galleries.fields import label_key
from curvelens.serving.galleries.index.filters import parse
from curvelens.serving.galleries.options import Caption, Description, ImageCaptions, ItemIds, ItemPaging, VectorItem
from curvelens.serving.galleries.registry import GalleryRegistry
from curvelens.serving.galleries.results import Addition, Item, ItemPage, WholeItem
from curvelens.serving.galleries.storage import rows, writes
from curvelens.serving.galleries.storage.writes import NewItem
from curvelens.serving.inference.previews import THUMBNAIL
from curvelens.serving.results import Failure
from curvelens.serving.store.tables import ItemRow

_MOST_VALUES = 1_000  # A judgement of how many a menu can offer.


@dataclass(frozen=True)
class Items:
    _registry: GalleryRegistry

    def add(self, name: str, images: Sequence[ImageSource], captions: ImageCaptions) -> list[Addition | Failure]:
        """Add images in one transaction. Those that the gallery has already are not embedded, so a repeat is quick."""
        new = [NewItem.of_image(*pair) for pair in zip(images, captions.each(len(images)), strict=True)]
        results: dict[int, Addition | Failure] = {at: item for at, item in enumerate(new) if isinstance(item, Failure)}
        waiting = {at: item for at, item in enumerate(new) if isinstance(item, NewItem)}
        while True:
            with self._registry.database.reading() as session:
                model = self._registry.models.of(session, gallery := rows.gallery_named(session, name))
                known = writes.known_items(session, gallery, list(waiting.values()))
            unknown = [at for at, addition in zip(waiting, known, strict=True) if not addition]
            results |= {at: addition for at, addition in zip(waiting, known, strict=True) if addition}
            ready, embedded = {}, self._registry.engine.vectors(model, [images[at] for at in unknown])
            for at, vector in zip(unknown, embedded, strict=True):
                if isinstance(vector, Failure):
                    results[at] = vector
                else:
                    ready[at], waiting[at].vector = waiting[at], rows.as_bytes(vector)
            if ready:
                with self._registry.database.writing() as session:
                    if (gallery := rows.gallery_named(session, name)).model_hash != model.bundle.hash:
                        continue  # It was re-embedded meanwhile, and the vectors of two models must never mix.
                    results |= zip(ready, writes.add_items(session, gallery, list(ready.values())), strict=True)
            return [results[at] for at in range(len(images))]

    def add_vectors(self, name: str, items: Sequence[VectorItem]) -> list[Addition]:
        """Add all of the vectors, or none."""
        with self._registry.database.writing() as session:
            model = self._registry.models.of(session, gallery := rows.gallery_named(session, name))
            vectors = rows.checked_vectors(gallery, model.kernel, [item.vector for item in items])
            new = [NewItem.of_vector("vector", item, vector) for vector, item in zip(vectors, items, strict=True)]
            return writes.add_items(session, gallery, new)

    def add_descriptions(self, name: str, classes: Sequence[Description]) -> list[Addition]:
        """Add all of the classes, or none. A class that is described again loses its old description."""
        if len({label_key(each.label) for each in classes if each.label}) < len(classes):
            raise InputError("Each class needs a label of its own.")
        with self._registry.database.erasing() as session:
            model = self._registry.models.of(session, gallery := rows.gallery_named(session, name))
            vectors = model.attribute_encoder.embed([each.attributes for each in classes])
            originals = [json.dumps(each.attributes, sort_keys=True).encode() for each in classes]
            captions = [Caption(label=each.label) for each in classes]
            new = [NewItem.of_vector("attributes", *parts) for parts in zip(captions, vectors, originals, strict=True)]
            additions = writes.add_items(session, gallery, new)
            described = writes.with_labels(gallery, [each.label for each in classes]) & (ItemRow.source == "attributes")
            current = [rows.parse_id(gallery, addition.id) for addition in additions]
            writes.remove_items(session, gallery, described & ItemRow.key.not_in(current))
            return additions

    def attribute_names(self, name: str) -> list[str]:
        return list(self._registry.gallery_and_model(name)[1].manifest.attribute_names)

    def get(self, name: str, item: str) -> WholeItem:
        with self._registry.snapshot(name) as snapshot:
            keys = np.array(rows.existing_keys(snapshot.session, snapshot.gallery, [item]))
            return WholeItem(**dict(snapshot.items(keys)[0]), vector=snapshot.vectors(keys)[0].tolist())

    def page(self, name: str, paging: ItemPaging) -> ItemPage:
        """List items in the order in which they were added."""
        query = paging.filter if paging.label is None else {"$and": [paging.filter, {"label": paging.label}]}
        with self._registry.snapshot(name, reads_vectors=False) as snapshot:
            keys = snapshot.keys(parse(query))
            after = 0 if paging.after is None else rows.parse_id(snapshot.gallery, paging.after)
            rest = keys[np.searchsorted(keys, after, "right") + paging.offset :]
            items = snapshot.items(rest[: paging.limit])
        return ItemPage(items=items, total=len(keys), next=items[-1].id if len(rest) > paging.limit else None)

    def values(self, name: str, field: str) -> list[Any]:
        """List the distinct values of a field of the metadata, such as `camera`."""
        with self._registry.snapshot(name, reads_vectors=False) as snapshot:
            return snapshot.values(field, _MOST_VALUES)

    def update(self, name: str, item: str, caption: Caption) -> Item:
        """Change only what `caption` sets. Its metadata replaces the old as a whole."""
        with self._registry.database.erasing() as session:
            keys = rows.existing_keys(session, gallery := rows.gallery_named(session, name), [item])
            values: dict[str, str | None] = {}
            if "label" in caption.model_fields_set:
                values |= writes.labelled(writes.spelled(session, gallery, [caption.label], but=keys[0])[caption.label])
                values["merged_from"] = None  # This is a correction, which adding the image again must not undo.
            if "metadata" in caption.model_fields_set:
                values["facts"] = writes.as_facts(caption.metadata)
            if values:
                writes.edit_items(session, gallery, ItemRow.key == keys[0], values)
            return Item(**rows.read_fields(session, gallery, keys)[0])

    def delete(self, name: str, items: Sequence[str]) -> int:
        """Erase all of the items, or none."""
        checked(ItemIds, {"items": items})
        with self._registry.database.erasing() as session:
            keys = rows.existing_keys(session, gallery := rows.gallery_named(session, name), items)
            return writes.remove_items(session, gallery, ItemRow.key.in_(keys))

    def original(self, name: str, item: str) -> bytes:
        with self._registry.database.reading() as session:
            (key,) = rows.existing_keys(session, rows.gallery_named(session, name), [item])
            if (content := rows.read_originals(session, [key]).get(key)) is None:
                raise NotFoundError(f"The item {item} has no image.")
            return content

    def thumbnail(self, name: str, item: str) -> bytes:
        return self._registry.engine.scheduler.run_one(THUMBNAIL, ImageSource.from_bytes(self.original(name, item)))
