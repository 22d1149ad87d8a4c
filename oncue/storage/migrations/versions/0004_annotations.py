"""Windows from an oracle or a person, and a judge's scores."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    owner = sa.ForeignKey("conversations.id", ondelete="CASCADE")
    op.create_table(
        "annotations",
        sa.Column("conversation", sa.String(200), owner, primary_key=True),
        sa.Column("source", sa.String(16), primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "judgements",
        sa.Column("key", sa.String(64), primary_key=True),
        sa.Column("scores", sa.Text, nullable=False),
    )
