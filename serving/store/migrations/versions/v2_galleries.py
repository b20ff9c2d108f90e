"""Galleries, their items, their models and their indexes."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

_WIDE = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "model_files",
        sa.Column("model_hash", sa.String, primary_key=True),
        sa.Column("name", sa.String, primary_key=True),
        *_required(sa.LargeBinary, "content"),
    )
    op.create_table(
        "galleries",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.String, unique=True),
        *_required(sa.String, "tag", "model_name", "model_hash"),
        sa.Column("next_model_hash", sa.String),
        *_required(sa.DateTime, "created_at"),
        *_required(sa.Integer, "dimensions"),
        *_required(_WIDE, "size", "last_number", "edits", "revision"),
        *_required(sa.JSON, "settings"),
        sa.Column("calibration", sa.JSON),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "items",
        sa.Column("key", _WIDE, primary_key=True, autoincrement=False),
        sa.Column("gallery_id", sa.Integer, sa.ForeignKey("galleries.id"), nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False, index=True),
        *_required(sa.LargeBinary, "caption"),
        sa.Column("label", sa.String),
        sa.Column("label_key", sa.String),
        *_required(sa.String, "facts", "name", "source"),
        sa.Index("ix_items_label", "gallery_id", "label_key"),
    )
    for table, column in (("vectors", "vector"), ("next_vectors", "vector"), ("originals", "content")):
        op.create_table(table, _item_key(), *_required(sa.LargeBinary, column))
    op.create_table(
        "changes",
        sa.Column("gallery_id", sa.Integer, sa.ForeignKey("galleries.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("revision", _WIDE, primary_key=True),
        sa.Column("key", _WIDE, primary_key=True),
    )
    op.create_table(
        "indexes",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("gallery_id", sa.Integer, sa.ForeignKey("galleries.id", ondelete="CASCADE"), nullable=False),
        *_required(_WIDE, "size", "last_number"),
        sa.Column("tuning", sa.JSON),
        *_required(sa.LargeBinary, "quantiser"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "codes",
        _item_key(),
        sa.Column("index_id", sa.Integer, primary_key=True),
        *_required(sa.LargeBinary, "code"),
        sqlite_with_rowid=False,
    )


def _item_key() -> sa.Column[int]:
    return sa.Column("key", _WIDE, sa.ForeignKey("items.key", ondelete="CASCADE"), primary_key=True)


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]
