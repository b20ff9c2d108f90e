"""Moving a gallery to another model. Searches use the old one until every item has its new vector."""

import json

from sqlalchemy import Select, delete, func, insert, select, update
from sqlalchemy.orm import Session

from curvelens.models.errors import ConflictError, InputError
from curvelens.models.images.decode import DECODER_VERSION
from curvelens.models.images.sources import ImageSource
from curvelens.models.progress import ProgressCallback
from curvelens.serving.galleries.registry import GalleryRegistry
from curvelens.serving.galleries.storage import rows
from curvelens.serving.galleries.storage.bundles import drop_unused_bundles, keep_bundle
from curvelens.serving.galleries.storage.rows import within
from curvelens.serving.galleries.storage.writes import drop_indexes
from curvelens.serving.inference.model import Model
from curvelens.serving.results import Failure
from curvelens.serving.store.tables import GalleryRow, ItemRow, NextVectorRow, VectorRow

_NAMED_AT_MOST = 20


def reembed(registry: GalleryRegistry, name: str, model: Model, report: ProgressCallback) -> None:
    """Embed every item again. New vectors are staged in a table of their own, so an interrupted run resumes."""
    with registry.database.reading() as session:
        gallery = rows.gallery_named(session, name)
    if gallery.model_hash == model.bundle.hash:
        return
    with registry.database.try_lock("reembed", gallery.id) as held:
        if not held:
            raise ConflictError(f"The gallery {name!r} is being re-embedded already.")
        after = _begin(registry, gallery, model)
        while not _switch(registry, gallery, model, after):
            after = _embed_after(registry, gallery, model, after, report)


def _begin(registry: GalleryRegistry, gallery: GalleryRow, model: Model) -> int:
    with registry.database.writing() as session:
        _check_convertible(session, now := rows.still_there(session, gallery), model)
        if now.next_model_hash != model.bundle.hash:
            session.execute(delete(NextVectorRow).where(within(now, NextVectorRow.key)))
            now.next_model_hash = model.bundle.hash
        return session.scalar(select(func.max(NextVectorRow.key)).where(within(now, NextVectorRow.key))) or 0


def _embed_after(
    registry: GalleryRegistry, gallery: GalleryRow, model: Model, after: int, report: ProgressCallback
) -> int:
    while True:
        with registry.database.reading() as session:
            keys = rows.next_part(session, now := rows.still_there(session, gallery), after)
            originals = rows.read_originals(session, keys)
            described = select(ItemRow.key).where(ItemRow.key.in_(keys), ItemRow.source == "attributes")
            attributes = {key: json.loads(originals.pop(key)) for key in session.scalars(described)}
        if not keys:
            return after
        report("Embedding", rows.number_of(keys[0]), now.last_number)
        images = [ImageSource.from_bytes(content, rows.item_id(now, key)) for key, content in originals.items()]
        vectors = {key: _embed_attributes(model, rows.item_id(now, key), row) for key, row in attributes.items()}
        for key, vector in zip(originals, registry.engine.vectors(model, images), strict=True):
            if isinstance(vector, Failure):
                raise ConflictError(f"Nothing was changed, because of the item {vector.name}: {vector.error.message}")
            vectors[key] = rows.as_bytes(vector)
        with registry.database.writing() as session:
            if entries := [{"key": key, "vector": vectors[key]} for key in rows.present_keys(session, [*vectors])]:
                session.connection().execute(insert(NextVectorRow), entries)
        after = keys[-1]


def _embed_attributes(model: Model, item: str, attributes: dict[str, float]) -> bytes:
    try:
        return rows.as_bytes(model.attribute_encoder.embed([attributes])[0])
    except InputError as error:
        raise ConflictError(f"Nothing was changed, because of the item {item}: {error.message}") from error


def _switch(registry: GalleryRegistry, gallery: GalleryRow, model: Model, last: int) -> bool:
    """Swap in the staged vectors and the new model, or return False if there are items after the key `last`."""
    with registry.database.erasing() as session:
        _check_convertible(session, now := rows.still_there(session, gallery), model)
        if rows.next_part(session, now, last):
            return False
        waiting = select(NextVectorRow.vector).where(NextVectorRow.key == VectorRow.key).scalar_subquery()
        session.connection().execute(update(VectorRow).where(within(now, VectorRow.key)).values(vector=waiting))
        session.execute(delete(NextVectorRow).where(within(now, NextVectorRow.key)))
        drop_indexes(session, now)
        keep_bundle(session, model.bundle)
        now.model_name, now.model_hash, now.dimensions = model.bundle.name, model.bundle.hash, model.dimensions
        now.next_model_hash, now.calibration = None, None
        now.decoder_version, now.redecoded_to = DECODER_VERSION, 0
        now.settings = now.settings | {"threshold": None}  # It was a score of the old model.
        drop_unused_bundles(session)
        return True


def _check_convertible(session: Session, gallery: GalleryRow, model: Model) -> None:
    readable = ["image"] * bool(model.manifest.encoder) + ["attributes"] * bool(model.manifest.attribute_names)
    bare: Select[int] = select(ItemRow.key).where(within(gallery, ItemRow.key), ItemRow.source.not_in(readable))
    if keys := session.scalars(bare.limit(_NAMED_AT_MOST)).all():
        count = session.scalar(select(func.count()).select_from(bare.subquery())) or 0
        named = ", ".join(rows.item_id(gallery, key) for key in keys) + ", …" * (count > len(keys))
        raise ConflictError(
            f"Nothing was changed. {count:,} items came as vectors or attributes that this model cannot read: {named}",
            code="cannot_reembed",
        )
