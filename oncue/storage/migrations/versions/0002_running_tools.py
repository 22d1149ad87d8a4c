"""Roles and revocation for keys, unfinished runs, and switches."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("keys", sa.Column("roles", sa.String(200), nullable=False, server_default="admin"))
    op.add_column("keys", sa.Column("revoked", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_index("ix_keys_name", "keys", ["name"], unique=True)
    op.create_table(
        "runs",
        sa.Column(
            "conversation", sa.String(200), sa.ForeignKey("conversations.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("action", sa.String(200), primary_key=True),
    )
    op.create_table("switches", sa.Column("name", sa.String(64), primary_key=True))
