"""API keys. Only their hashes are stored, and a fast hash is enough for 256 random bits."""

import hashlib
import re
import secrets
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, insert, select, update

from oncue.core.access import Caller, Role
from oncue.core.errors import Conflict, InvalidInput, NotFound
from oncue.storage.database import Database, Overtaken
from oncue.storage.tables import keys

_FIND = select(keys.c.name, keys.c.roles).where(keys.c.digest == bindparam("digest"), ~keys.c.revoked)
_RESERVED = {"auto", "stdio"}  # the log gives these names to callers that have no key


class Listed(NamedTuple):
    name: str
    roles: str
    revoked: bool


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, name: str, roles: Iterable[Role]) -> str:
        if not re.fullmatch(r"[a-z0-9][a-z0-9@._-]{0,99}", name) or name in _RESERVED:
            raise InvalidInput("A key's name is up to 100 of a-z, 0-9, '@', '.', '_' and '-', and not auto or stdio.")
        key = f"oncue_{secrets.token_urlsafe(32)}"
        try:
            with self._database.writing() as connection:
                connection.execute(insert(keys).values(digest=_digest(key), name=name, roles=" ".join(sorted(roles))))
        except Overtaken:
            raise Conflict(f"The name {name!r} is taken. The log refers to keys by name, so none is reused.") from None
        return key

    def revoke(self, name: str) -> None:
        with self._database.writing() as connection:
            if not connection.execute(update(keys).where(keys.c.name == name).values(revoked=True)).rowcount:
                raise NotFound(f"There is no key named {name!r}.")

    def find(self, given: Sequence[str]) -> list[Caller | None]:
        with self._database.reading() as connection:
            rows = {key: connection.execute(_FIND, {"digest": _digest(key)}).first() for key in set(given)}
        found = {key: Caller(row.name, frozenset(map(Role, row.roles.split()))) for key, row in rows.items() if row}
        return list(map(found.get, given))

    def all(self) -> list[Listed]:
        with self._database.reading() as connection:
            rows = connection.execute(select(keys.c.name, keys.c.roles, keys.c.revoked).order_by(keys.c.name))
            return [Listed(*row) for row in rows]


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
