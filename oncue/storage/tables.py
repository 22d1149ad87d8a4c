"""The schema. A change here needs a migration; a test compares the two."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    Text,
    false,
    func,
)

metadata = MetaData()

conversations = Table(
    "conversations",
    metadata,
    Column("id", String(200), primary_key=True),
    Column("customer", String(200)),
    Column("imported", Boolean, nullable=False),
    Column("learn", Boolean, nullable=False),
    Column("created_at", DateTime, nullable=False, server_default=func.now(), index=True),  # or its log's start
    Column("updated_at", DateTime),
    Column("tip", BigInteger, nullable=False, server_default="0"),  # a random number, new at each change
    Column("owner", String(200)),
    Column("policy", Text),  # that made its first decision; null in shadow mode
    Index("ix_conversations_customer", "customer"),
    Index("ix_conversations_owner", "owner", "created_at"),
)

# The primary key is what keeps two writers from both appending to the same state.
events = Table(
    "events",
    metadata,
    Column("conversation", ForeignKey(conversations.c.id, ondelete="CASCADE"), primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    Column("body", Text, nullable=False),
)

receipts = Table(
    "receipts",
    metadata,
    Column("conversation", ForeignKey(conversations.c.id, ondelete="CASCADE"), primary_key=True),
    Column("key", String(255), primary_key=True),
    Column("digest", String(64), nullable=False),
)

keys = Table(
    "keys",
    metadata,
    Column("digest", String(64), primary_key=True),
    Column("name", String(200), nullable=False, index=True, unique=True),
    Column("created_at", DateTime, nullable=False, server_default=func.now()),
    Column("roles", String(200), nullable=False, server_default="admin"),
    Column("revoked", Boolean, nullable=False, server_default=false()),
)

# Each row is one change, with the state after it.
promotions = Table(
    "promotions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("version", String(64), nullable=False),
    Column("created_at", DateTime, nullable=False, server_default=func.now()),
    Column("canary", String(64)),
    Column("kind", String(16), nullable=False, server_default="promoted"),
    Column("reason", Text, nullable=False, server_default=""),
)

# An index over the log: calls that were queued and have no outcome yet, so that a restart can find them.
runs = Table(
    "runs",
    metadata,
    Column("conversation", ForeignKey(conversations.c.id, ondelete="CASCADE"), primary_key=True),
    Column("action", String(200), primary_key=True),
)

switches = Table("switches", metadata, Column("name", String(64), primary_key=True))

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", String(64), primary_key=True),
    Column("conversation", ForeignKey(conversations.c.id, ondelete="CASCADE"), nullable=False, index=True),
    Column("url", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("due", Double, nullable=False, index=True),
)

annotations = Table(
    "annotations",
    metadata,
    Column("conversation", ForeignKey(conversations.c.id, ondelete="CASCADE"), primary_key=True),
    Column("source", String(16), primary_key=True),
    Column("body", Text, nullable=False),
)

judgements = Table(
    "judgements",
    metadata,
    Column("key", String(64), primary_key=True),
    Column("scores", Text, nullable=False),
)

# An index over the log: each conversation's trail, for questions that span conversations.
suggestions = Table(
    "suggestions",
    metadata,
    Column("conversation", ForeignKey(conversations.c.id, ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("created_at", DateTime, nullable=False, index=True),
    Column("tool", Text, nullable=False),
    Column("status", String(16), nullable=False),
    Column("fate", String(16), nullable=False),
    Column("shadow", Boolean, nullable=False),
    Column("lead", Integer),
    Column("seconds", Double),
    Column("expires_at", DateTime),
    Column("body", Text, nullable=False),
    Index("ix_suggestions_waiting", "status", "shadow", "created_at"),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("status", String(32), nullable=False),
    Column("body", Text, nullable=False),
)
