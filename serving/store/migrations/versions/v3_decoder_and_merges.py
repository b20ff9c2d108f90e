"""Adds a gallery's decoder version, an item's label before a merge, a slide's species, labs' fits, and jobs."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("galleries", sa.Column("decoder_version", sa.Integer, nullable=False, server_default="1"))
    op.add_column("galleries", sa.Column("redecoded_to", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("items", sa.Column("merged_from", sa.LargeBinary))
    op.add_column("fields", sa.Column("features", sa.LargeBinary))
    op.add_column("labs", sa.Column("fit", sa.LargeBinary))
    op.add_column("slides", sa.Column("species", sa.String))
    op.create_table(
        "lab_scores",
        sa.Column("field_id", sa.String, sa.ForeignKey("fields.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("probabilities", sa.JSON, nullable=False),
    )
    # A move to another model that was cut off starts again, since the old decoder made its vectors so far.
    op.execute("UPDATE galleries SET next_model_hash = NULL")
    op.create_table(
        "jobs",
        sa.Column("id", sa.String, primary_key=True),
        *(sa.Column(name, sa.String, nullable=False) for name in ("kind", "state", "doing")),
        sa.Column("gallery_id", sa.Integer, sa.ForeignKey("galleries.id", ondelete="CASCADE")),
        sa.Column("slide_id", sa.String, sa.ForeignKey("slides.id", ondelete="CASCADE")),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("ended_at", sa.DateTime, index=True),
        sa.Column("lease", sa.String),
        sa.Column("takeovers", sa.Integer, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("lease_until", "done", "total", "resume_from")),
        sa.Column("error", sa.JSON),
        *(sa.Column(name, sa.JSON, nullable=False) for name in ("counts", "failures")),
    )
    op.create_table(
        "job_inputs",
        sa.Column("job_id", sa.String, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("error", sa.JSON),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
