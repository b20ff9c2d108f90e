"""The decoder that a gallery's vectors were made with, and the label that an item had before a merge."""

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
    # A move to another model that was cut off starts again, since the old decoder made its vectors so far.
    op.execute("UPDATE galleries SET next_model_hash = NULL")
