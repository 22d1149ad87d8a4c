"""API keys. Only their hashes are stored."""

import hashlib
import secrets

from sqlalchemy import insert, select

from oncue.storage.database import Database
from oncue.storage.tables import keys


def digest(key: str) -> str:
    """A fast hash is enough, since a generated key is 256 random bits."""
    return hashlib.sha256(key.encode()).hexdigest()


def stored_keys(database: Database) -> dict[str, str]:
    """Each key's name, by its digest."""
    with database.reading() as connection:
        return {row.digest: row.name for row in connection.execute(select(keys.c.digest, keys.c.name))}


def create_key(database: Database, name: str) -> str:
    key = f"oncue_{secrets.token_urlsafe(32)}"
    with database.writing() as connection:
        connection.execute(insert(keys).values(digest=digest(key), name=name))
    return key
