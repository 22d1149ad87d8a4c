"""The schema. A change here needs a migration; a test compares the two."""

from sqlalchemy import (
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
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
    Column("created_at", DateTime, nullable=False, server_default=func.now(), index=True),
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

promotions = Table(
    "promotions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("version", String(64), nullable=False),
    Column("created_at", DateTime, nullable=False, server_default=func.now()),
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
