"""The store's tables. A change here needs a migration."""

import secrets
from datetime import datetime
from typing import Annotated, Any

from sqlalchemy import JSON, BigInteger, ForeignKey, Index, Integer
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

_WIDE = BigInteger().with_variant(Integer, "sqlite")  # In SQLite, only an INTEGER primary key is the rowid.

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
    species: Mapped[str | None]
    synthetic: Mapped[bool]
    basis: Mapped[dict[str, Any]] = mapped_column(JSON)
    fields: Mapped[list[FieldRow]] = relationship(
        order_by="FieldRow.position", cascade="all, delete-orphan", passive_deletes=True
    )


class FieldRow(Base):
    """A photo and the model's reading of it, which never changes. An unusable photo keeps only its error."""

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
    lab_scores: Mapped[LabScoresRow | None] = relationship(
        lazy="selectin", cascade="all, delete-orphan", passive_deletes=True
    )


class DecisionRow(Base):
    __tablename__ = "decisions"

    field_id: Mapped[str] = mapped_column(ForeignKey("fields.id", ondelete="CASCADE"), primary_key=True)
    cell: Mapped[int] = mapped_column(primary_key=True)
    decision: Mapped[str]


class LabScoresRow(Base):
    """The probabilities that the fit of a slide's lab gave a field's suspects, by each cell's index."""

    __tablename__ = "lab_scores"

    field_id: Mapped[str] = mapped_column(ForeignKey("fields.id", ondelete="CASCADE"), primary_key=True)
    probabilities: Mapped[dict[str, float]] = mapped_column(JSON)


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
    """A gallery. One without a name is being imported or erased. `revision` rises with every write.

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
    """An item. `content` is a digest of its image or vector, and `caption` of the label and metadata it came with.

    `merged_from` is a digest of its label before a merge. `facts` is its metadata, as JSON.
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
    """An item's vector under the new model, while its gallery is being re-embedded."""

    __tablename__ = "next_vectors"

    key: Mapped[OfItem]
    vector: Mapped[bytes]


class OriginalRow(Base):
    """The file or the attributes that an item's vector was made from, byte for byte."""

    __tablename__ = "originals"

    key: Mapped[OfItem]
    content: Mapped[bytes]


class ChangeRow(Base):
    """The log of edited and deleted items, from which caches sync. New items are found by their rising keys."""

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


class JobRow(Base):
    """A job. The process that knows its `lease` token holds it until `lease_until`, in Unix seconds."""

    __tablename__ = "jobs"

    id: Mapped[str] = mapped_column(primary_key=True, default=lambda: secrets.token_hex(8))
    kind: Mapped[str]
    state: Mapped[str] = mapped_column(default="receiving")
    gallery_id: Mapped[int | None] = mapped_column(ForeignKey("galleries.id", ondelete="CASCADE"))
    slide_id: Mapped[str | None] = mapped_column(ForeignKey("slides.id", ondelete="CASCADE"))
    created_at: Mapped[datetime]
    ended_at: Mapped[datetime | None] = mapped_column(index=True)
    lease: Mapped[str | None]
    lease_until: Mapped[int] = mapped_column(BigInteger)
    takeovers: Mapped[int] = mapped_column(default=0)
    doing: Mapped[str] = mapped_column(default="")
    done: Mapped[int] = mapped_column(BigInteger, default=0)
    total: Mapped[int] = mapped_column(BigInteger, default=0)
    resume_from: Mapped[int] = mapped_column(BigInteger, default=0)
    counts: Mapped[dict[str, int]] = mapped_column(JSON, default=dict)
    error: Mapped[dict[str, str] | None] = mapped_column(JSON(none_as_null=True))
    failures: Mapped[list[dict[str, Any]]] = mapped_column(JSON, default=list, deferred=True)
    gallery: Mapped[GalleryRow | None] = relationship(viewonly=True)


class JobInputRow(Base):
    """The bytes of a job's input file from the offset `start`, or the `error` of a file that could not be read."""

    __tablename__ = "job_inputs"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    start: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    name: Mapped[str]
    error: Mapped[dict[str, str] | None] = mapped_column(JSON(none_as_null=True))
    content: Mapped[bytes]
