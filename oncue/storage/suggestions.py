"""Questions about suggestions that span conversations. Each reads a bounded number of rows, however many are stored."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, NamedTuple

from pydantic import AfterValidator
from sqlalchemy import desc, literal, select, tuple_

from oncue.core.trail import CALLED, REFUSED, Fate, Suggestion
from oncue.storage.database import Database, stamp
from oncue.storage.tables import conversations, suggestions

_ROW = suggestions.c
_ORDER = _ROW.created_at, _ROW.number, _ROW.conversation
LATEST = 20_000


class Waiting(NamedTuple):
    conversation: str
    created_at: datetime
    suggestion: Suggestion

    @property
    def place(self) -> str:
        return f"{self.created_at.isoformat()} {self.suggestion.number} {self.conversation}"


def _parts(place: str) -> tuple[datetime, int, str]:
    found = re.fullmatch(r"(\S+) ([0-9]{1,9}) ([^\0]+)", place)
    if not found:
        raise ValueError("it must be the `older` of an earlier page")
    return datetime.fromisoformat(found[1]).replace(tzinfo=None), int(found[2]), found[3]


Place = Annotated[str, AfterValidator(lambda place: _parts(place) and place)]
"""Where a page ends. A time would not do, since one commit's rows share it."""


class Outcome(NamedTuple):
    tool: str
    fate: Fate
    status: str
    lead: int | None
    seconds: float | None


class Trial(NamedTuple):
    """One suggestion of a conversation; or, with no tool, a conversation that has none."""

    conversation: str
    policy: str
    tool: str | None
    fate: Fate | None
    lead: int | None


class Suggestions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def waiting(
        self,
        status: str,
        owner: str | None,
        limit: int | None,
        *,
        before: Place | None = None,
        among: Sequence[str] | None = None,
    ) -> list[Waiting]:
        # Among a few conversations, SQLite must not begin at the index of either column, and read all that it lists.
        waits, owns = (
            column if among is None else column.concat("") for column in (_ROW.status, conversations.c.owner)
        )
        query = select(_ROW.conversation, _ROW.created_at, _ROW.body).where(waits == status, _ROW.shadow.is_(False))
        query = query.join(conversations).where(owns == owner) if owner else query
        query = query if among is None else query.where(_ROW.conversation.in_(among))
        if before:
            parts = _parts(before)
            query = query.where(_ROW.created_at <= parts[0], tuple_(*_ORDER) < tuple_(*map(literal, parts)))
        if status == "ready":
            query = query.where(_ROW.expires_at.is_(None) | (_ROW.expires_at > stamp()))
        with self._database.reading() as connection:
            rows = connection.execute(query.order_by(*map(desc, _ORDER)).limit(limit)).all()
        return [Waiting(id, at, Suggestion.model_validate_json(body)) for id, at, body in rows]

    def latest(self, limit: int) -> list[Suggestion]:
        with self._database.reading() as connection:
            bodies = connection.scalars(select(_ROW.body).order_by(_ROW.created_at.desc()).limit(limit)).all()
        return list(map(Suggestion.model_validate_json, bodies))

    def outcomes(self) -> Sequence[Outcome]:
        query = select(*(_ROW[name] for name in Outcome._fields)).order_by(_ROW.created_at.desc()).limit(LATEST)
        with self._database.reading() as connection:
            return [Outcome(*row) for row in connection.execute(query).all()]

    def trials(self, since: datetime) -> list[Trial]:
        """Of the conversations that began since then, and were open to experiment."""
        row = conversations.c
        began = select(row.id, row.policy).where(row.created_at >= since, row.learn, row.policy.is_not(None))
        latest = began.order_by(row.created_at.desc()).limit(LATEST).subquery()
        query = select(latest, _ROW.tool, _ROW.fate, _ROW.lead).outerjoin(
            suggestions, (_ROW.conversation == latest.c.id) & ~_ROW.shadow
        )
        with self._database.reading() as connection:
            return [Trial(*found) for found in connection.execute(query)]

    def any_traffic(self, since: datetime) -> bool:
        answered = (
            _ROW.created_at >= since,
            _ROW.fate.in_([*CALLED, *REFUSED]),
            ~_ROW.shadow,
            conversations.c.learn,
        )
        with self._database.reading() as connection:
            return (
                connection.execute(select(_ROW.number).join(conversations).where(*answered).limit(1)).first()
                is not None
            )
