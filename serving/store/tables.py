"""The store's tables. A change here needs a migration."""

from datetime import datetime
from typing import Annotated, Any

from sqlalchemy import JSON, BigInteger, ForeignKey, Index, Integer
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

_WIDE = BigInteger().with_variant(Integer, "sqlite")  # Only a key of SQLite's INTEGER orders the table itself.

Wide = Annotated[int, mapped_column(_WIDE)]
OfItem = Annotated[int, mapped_column(_WIDE, ForeignKey("items.key", ondelete="CASCADE"), primary_key=True)]


class Base(DeclarativeBase):
    pass


class SlideRow(Base):
    __tablename__ = "slides"

    id: Mapped[str] = mapped_column(primary_key=True)
    created_at: Mapped[datetime] = mapped_column(index=True)
    name: Mapped[str]
    patient: Mapped[str]
    lab: Mapped[str | None]
    red_cell_count: Mapped[float | None]
    haematocrit: Mapped[float | None]
    synthetic: Mapped[bool]
    basis: Mapped[dict[str, Any]] = mapped_column(JSON)
    fields: Mapped[list[FieldRow]] = relationship(
        order_by="FieldRow.position", cascade="all, delete-orphan", passive_deletes=True
    )


class FieldRow(Base):
    """A photo and the model's reading of it, which never changes. A photo that was left out keeps only the reason."""

    __tablename__ = "fields"

    id: Mapped[str] = mapped_column(primary_key=True)
    slide_id: Mapped[str] = mapped_column(ForeignKey("slides.id", ondelete="CASCADE"), index=True)
    position: Mapped[int]
    result: Mapped[dict[str, Any]] = mapped_column(JSON)
    photo: Mapped[bytes | None] = mapped_column(deferred=True)
    features: Mapped[bytes | None] = mapped_column(deferred=True)
    decisions: Mapped[list[DecisionRow]] = relationship(
        lazy="selectin", cascade="all, delete-orphan", passive_deletes=True
    )


class DecisionRow(Base):
    __tablename__ = "decisions"

    field_id: Mapped[str] = mapped_column(ForeignKey("fields.id", ondelete="CASCADE"), primary_key=True)
    cell: Mapped[int] = mapped_column(primary_key=True)
    decision: Mapped[str]


class LabRow(Base):
    __tablename__ = "labs"

    name: Mapped[str] = mapped_column(primary_key=True)
    model_hash: Mapped[str]
    slides: Mapped[int]
    cells: Mapped[int]
    flagged: Mapped[int]
    false_alarm_rate: Mapped[float]
    fit: Mapped[bytes | None]


class ModelFileRow(Base):
    """A copy of a bundle that a gallery uses, so that no upgrade or removal strands the gallery."""

    __tablename__ = "model_files"

    model_hash: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[bytes]


class GalleryRow(Base):
    """One without a name is still being imported, or already being erased. `revision` rises with every write.

    While its `decoder_version` is old, the items up to the number `redecoded_to` have been brought up to date.
    """

    __tablename__ = "galleries"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str | None] = mapped_column(unique=True)
    tag: Mapped[str]
    created_at: Mapped[datetime]
    model_name: Mapped[str]
    model_hash: Mapped[str]
    next_model_hash: Mapped[str | None]
    dimensions: Mapped[int]
    size: Mapped[Wide] = mapped_column(default=0)
    last_number: Mapped[Wide] = mapped_column(default=0)
    edits: Mapped[Wide] = mapped_column(default=0)
    revision: Mapped[Wide] = mapped_column(default=0)
    settings: Mapped[dict[str, Any]] = mapped_column(JSON, default=dict)
    calibration: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True), deferred=True)
    decoder_version: Mapped[int] = mapped_column(server_default="1")
    redecoded_to: Mapped[int] = mapped_column(BigInteger, server_default="0")


class ItemRow(Base):
    """`content` is a digest of the image or vector, and `caption` of the label and metadata that it came with.

    `merged_from` is a digest of the label that a merge took from it.
    """

    __tablename__ = "items"
    __table_args__ = (Index("ix_items_label", "gallery_id", "label_key"),)

    key: Mapped[Wide] = mapped_column(primary_key=True, autoincrement=False)
    gallery_id: Mapped[int] = mapped_column(ForeignKey("galleries.id"))
    content: Mapped[bytes] = mapped_column(index=True)
    caption: Mapped[bytes]
    label: Mapped[str | None]
    label_key: Mapped[str | None]
    facts: Mapped[str]
    name: Mapped[str]
    source: Mapped[str]
    merged_from: Mapped[bytes | None]


class VectorRow(Base):
    __tablename__ = "vectors"

    key: Mapped[OfItem]
    vector: Mapped[bytes]


class NextVectorRow(Base):
    """An item as the model that its gallery is moving to sees it."""

    __tablename__ = "next_vectors"

    key: Mapped[OfItem]
    vector: Mapped[bytes]


class OriginalRow(Base):
    """What an item's vector was made from, byte for byte."""

    __tablename__ = "originals"

    key: Mapped[OfItem]
    content: Mapped[bytes]


class ChangeRow(Base):
    """The log that caches follow: items that were edited or deleted. New items are known by their rising keys."""

    __tablename__ = "changes"

    gallery_id: Mapped[int] = mapped_column(ForeignKey("galleries.id", ondelete="CASCADE"), primary_key=True)
    revision: Mapped[Wide] = mapped_column(primary_key=True)
    key: Mapped[Wide] = mapped_column(primary_key=True)


class IndexRow(Base):
    """A trained, empty FAISS index. It has a `tuning` once it is complete."""

    __tablename__ = "indexes"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    gallery_id: Mapped[int] = mapped_column(ForeignKey("galleries.id", ondelete="CASCADE"))
    size: Mapped[Wide]
    last_number: Mapped[Wide]
    tuning: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    quantiser: Mapped[bytes] = mapped_column(deferred=True)


class CodeRow(Base):
    """An item, compressed for an index. It is kept beside the item, so that both are erased in one transaction."""

    __tablename__ = "codes"
    __table_args__ = ({"sqlite_with_rowid": False},)

    key: Mapped[OfItem]
    index_id: Mapped[int] = mapped_column(primary_key=True)
    code: Mapped[bytes]
