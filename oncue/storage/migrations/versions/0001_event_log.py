"""The event log, idempotency receipts, keys and promotions."""

from datetime import datetime

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _created_at(*, index: bool = False) -> sa.Column[datetime]:
    return sa.Column("created_at", sa.DateTime, nullable=False, server_default=sa.func.now(), index=index)


def _conversation() -> sa.Column[str]:
    return sa.Column(
        "conversation", sa.String(200), sa.ForeignKey("conversations.id", ondelete="CASCADE"), primary_key=True
    )


def upgrade() -> None:
    op.create_table(
        "conversations",
        sa.Column("id", sa.String(200), primary_key=True),
        sa.Column("customer", sa.String(200)),
        sa.Column("imported", sa.Boolean, nullable=False),
        sa.Column("learn", sa.Boolean, nullable=False),
        _created_at(index=True),
    )
    op.create_table(
        "events",
        _conversation(),
        sa.Column("seq", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "receipts",
        _conversation(),
        sa.Column("key", sa.String(255), primary_key=True),
        sa.Column("digest", sa.String(64), nullable=False),
    )
    op.create_table(
        "keys",
        sa.Column("digest", sa.String(64), primary_key=True),
        sa.Column("name", sa.String(200), nullable=False),
        _created_at(),
    )
    op.create_table(
        "promotions",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("version", sa.String(64), nullable=False),
        _created_at(),
    )
