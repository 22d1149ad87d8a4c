"""Finding conversations, latest first. One request looks at a bounded stretch of them, and says where it stopped.

There is no full-text index, since it would slow every commit and keep the words of erased conversations.
"""

import json
import re
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, exists, func, literal, or_, select, tuple_

from oncue.core.errors import InvalidInput
from oncue.core.events import EVENT, Posted
from oncue.core.trail import Fate
from oncue.storage.database import Database
from oncue.storage.log import LATEST_FIRST
from oncue.storage.tables import conversations, events, suggestions

_ROW = conversations.c
_STRETCH = 2500
_PAGE = 30
_OPENING_EVENTS = 8


class Search(BaseModel):
    text: str = Field(
        "", max_length=200, description="A whole id or customer; failing that, part of a message or an id."
    )
    source: Literal["served", "imported"] | None = None
    tool: str | None = Field(None, max_length=200, description="It was suggested or missed.")
    fate: Fate | None = None
    after: str | None = Field(None, max_length=300, description="The `next` of the page before.")


class Found(BaseModel):
    id: str
    customer: str | None
    imported: bool
    created_at: datetime
    policy: str | None
    opening: str
    fates: dict[str, int]


class Page(BaseModel):
    conversations: list[Found]
    next: str | None = Field(description="Null once all have been looked at. A page before that may be empty.")


def search(database: Database, query: Search, owner: str | None) -> Page:
    place = tuple_(_ROW.created_at, _ROW.id)
    scope = [*([place < _place(query.after)] if query.after else []), *([_ROW.owner == owner] if owner else [])]
    wanted = _conditions(query, sqlite=bool(database.file))
    with database.reading() as connection:
        names = [query.text, query.text.strip()]
        named = or_(_ROW.id.in_(names), _ROW.customer.in_(names)), *([_ROW.owner == owner] if owner else [])
        if query.text and connection.scalar(select(_ROW.id).where(*named).limit(1)):  # by index, wherever they are
            last, wanted = None, [*named, *wanted[1:]]
        else:
            edge = select(_ROW.created_at, _ROW.id).where(*scope).order_by(*LATEST_FIRST).offset(_STRETCH).limit(1)
            last = connection.execute(edge).first()
            wanted += [place >= tuple_(literal(last[0]), literal(last[1]))] if last else []
        rows = connection.execute(
            select(conversations).where(*scope, *wanted).order_by(*LATEST_FIRST).limit(_PAGE)
        ).all()
        stop = rows[-1] if len(rows) == _PAGE else last
        found = [_summary(connection, row) for row in rows]
    return Page(conversations=found, next=f"{stop.created_at.isoformat()} {stop.id}" if stop else None)


def _place(cursor: str) -> Any:
    moment, _, id = cursor.partition(" ")
    try:
        return tuple_(literal(datetime.fromisoformat(moment).replace(tzinfo=None)), literal(id))
    except ValueError:
        raise InvalidInput("`after` must be the `next` of an earlier page.") from None


def _conditions(query: Search, *, sqlite: bool) -> list[ColumnElement[bool]]:
    """That on text, if there is one, comes first."""
    found: list[ColumnElement[bool]] = []
    if text := (query.text or "").strip():
        like = events.c.body.like if sqlite else events.c.body.ilike  # SQLite's own ignores case, with no copy
        spelt = json.dumps(text, ensure_ascii=False)[1:-1]
        # But it does so only in ASCII, so here any character may stand for another that has two forms.
        escaped = re.sub("[%_/]", lambda match: f"/{match[0]}", spelt)
        loose = "".join("_" if c in "'\u2019" or not (c.isascii() or c.upper() == c.lower()) else c for c in escaped)
        pattern = re.sub("['\u2019]", "['\u2019]", re.escape(spelt))
        exact = events.c.body.regexp_match(rf'(?i)"(content|text)":"([^"\\]|\\.)*{pattern}')  # and not in a key
        said = exists().where(events.c.conversation == _ROW.id, like(f"%{loose}%", escape="/"), exact)
        found.append(or_(_ROW.id.icontains(text, autoescape=True), said))
    if query.source:
        found.append(_ROW.imported == (query.source == "imported"))
    if asked := [suggestions.c[name] == value for name in ("tool", "fate") if (value := getattr(query, name))]:
        found.append(exists().where(suggestions.c.conversation == _ROW.id, *asked))
    return found


def _summary(connection: Connection, row: Any) -> Found:
    start = select(events.c.body).where(events.c.conversation == row.id, events.c.seq < _OPENING_EVENTS)
    log = map(EVENT.validate_json, connection.scalars(start.order_by(events.c.seq)).all())
    opening = next((e.message.text for e in log if isinstance(e, Posted) and e.message.role == "user"), "")
    fates = select(suggestions.c.fate, func.count()).where(suggestions.c.conversation == row.id)
    counts = {found[0]: found[1] for found in connection.execute(fates.group_by(suggestions.c.fate))}
    return Found(**row._mapping, opening=opening[:160], fates=counts)
