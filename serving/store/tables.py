"""The store's tables. A change here needs a migration."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship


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
    fields: Mapped[list["FieldRow"]] = relationship(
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
    decisions: Mapped[list["DecisionRow"]] = relationship(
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
