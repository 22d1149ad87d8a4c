"""A judge's scores, by a hash of the question, so that none is paid for twice. No text is kept."""

import json
from contextlib import suppress

from sqlalchemy import insert, select

from oncue.storage.database import Database, Overtaken
from oncue.storage.tables import judgements


class Judgements:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str) -> list[float] | None:
        with self._database.reading() as connection:
            found = connection.scalar(select(judgements.c.scores).where(judgements.c.key == key))
        return None if found is None else list(json.loads(found))

    def put(self, key: str, scores: list[float]) -> None:
        with suppress(Overtaken), self._database.writing() as connection:
            connection.execute(insert(judgements).values(key=key, scores=json.dumps(scores)))
