"""The index of suggestions, learning jobs, canaries, and what the console and retention ask of a conversation."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("conversations", sa.Column("updated_at", sa.DateTime))
    op.add_column("conversations", sa.Column("tip", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("conversations", sa.Column("owner", sa.String(200)))
    op.add_column("conversations", sa.Column("policy", sa.Text))
    op.create_index("ix_conversations_customer", "conversations", ["customer"])
    op.create_index("ix_conversations_owner", "conversations", ["owner", "created_at"])
    if op.get_bind().dialect.name == "sqlite":  # times are compared as text there, so all need the same form
        op.execute("UPDATE conversations SET created_at = created_at || '.000000' WHERE length(created_at) = 19")
    op.add_column("promotions", sa.Column("canary", sa.String(64)))
    op.add_column("promotions", sa.Column("kind", sa.String(16), nullable=False, server_default="promoted"))
    op.add_column("promotions", sa.Column("reason", sa.Text, nullable=False, server_default=""))
    owner = sa.ForeignKey("conversations.id", ondelete="CASCADE")
    op.create_table(
        "suggestions",
        sa.Column("conversation", sa.String(200), owner, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("created_at", sa.DateTime, nullable=False, index=True),
        sa.Column("tool", sa.Text, nullable=False),
        sa.Column("status", sa.String(16), nullable=False),
        sa.Column("fate", sa.String(16), nullable=False),
        sa.Column("shadow", sa.Boolean, nullable=False),
        sa.Column("lead", sa.Integer),
        sa.Column("seconds", sa.Double),
        sa.Column("expires_at", sa.DateTime),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("ix_suggestions_waiting", "status", "shadow", "created_at"),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
