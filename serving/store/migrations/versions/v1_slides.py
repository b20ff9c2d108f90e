"""Slides, their fields, people's decisions, and labs."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "slides",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False, index=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("patient", sa.String, nullable=False),
        sa.Column("lab", sa.String),
        sa.Column("red_cell_count", sa.Double),
        sa.Column("haematocrit", sa.Double),
        sa.Column("synthetic", sa.Boolean, nullable=False),
        sa.Column("basis", sa.JSON, nullable=False),
    )
    op.create_table(
        "fields",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("slide_id", sa.String, sa.ForeignKey("slides.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("result", sa.JSON, nullable=False),
        sa.Column("photo", sa.LargeBinary),
    )
    op.create_table(
        "decisions",
        sa.Column("field_id", sa.String, sa.ForeignKey("fields.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("cell", sa.Integer, primary_key=True),
        sa.Column("decision", sa.String, nullable=False),
    )
    op.create_table(
        "labs",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("model_hash", sa.String, nullable=False),
        sa.Column("slides", sa.Integer, nullable=False),
        sa.Column("cells", sa.Integer, nullable=False),
        sa.Column("flagged", sa.Integer, nullable=False),
        sa.Column("false_alarm_rate", sa.Double, nullable=False),
    )
