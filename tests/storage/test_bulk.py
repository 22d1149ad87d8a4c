from datetime import datetime

import pytest
from sqlalchemy import select

from oncue.core.events import Approved, Decided, Finished, Proposed, Rejected, Scored, Withheld
from oncue.core.graph import fold
from oncue.storage import bulk
from oncue.storage.database import Overtaken
from oncue.storage.log import Addition
from oncue.storage.reindexing import reindex
from oncue.storage.tables import conversations, suggestions

NAMES = [f"{number} {{}} %s ? ');" for number in range(150)]  # several statements' worth, and none of it is SQL


def test_every_row_of_a_large_commit_takes_effect(stored):
    queued = [Approved(action=action, revision=1, queued=True) for action in "ab"]
    stored.log.append(*(firsts := [Addition(name, 0, queued) for name in NAMES]))
    ending = [Finished(action="a", status="done", result="{}"), Withheld()]
    stored.log.append(*(lasts := [Addition(one.conversation, 2, ending, seen=one.tip) for one in firsts[1:]]))
    assert sorted(stored.log.unfinished()) == sorted([(NAMES[0], "a"), *((name, "b") for name in NAMES)])
    assert [entry.id for entry in stored.log.learnable()] == NAMES[:1]
    assert [stored.log.tip(name) for name in NAMES] == [one.tip for one in [firsts[0], *lasts]]
    assert stored.log.read(NAMES[-1]) == queued + ending


def test_one_stale_row_in_a_late_statement_undoes_the_earlier_ones(stored):
    stored.log.append(*(firsts := [Addition(name, 0, [Scored(score=0)]) for name in NAMES]))
    seen = {one.conversation: one.tip for one in firsts} | {max(NAMES): 1}
    with pytest.raises(Overtaken):
        stored.log.append(*(Addition(name, 1, [Scored(score=1)], seen=seen[name]) for name in NAMES))
    assert [stored.log.tip(name) for name in NAMES] == [one.tip for one in firsts]


def test_rebuilt_suggestions_are_those_that_were_written(stored):
    log = [Proposed(action=action, tool=action, ready=True, arguments={}, sources={}) for action in "ab"]
    log += [Decided(policy="v"), Rejected(action="a", by="ann")]
    stored.log.append(*(Addition(name, 0, log, suggestions=fold(name, log).trail.suggestions) for name in NAMES[:3]))
    query = select(suggestions).order_by(suggestions.c.conversation, suggestions.c.number)
    with stored.database.writing() as connection:
        written = connection.execute(query).all()
        reindex(connection)
        assert len(written) == 6 and connection.execute(query).all() == written


@pytest.mark.parametrize("microsecond", [0, 120])
def test_a_time_is_found_by_an_ordinary_query(stored, microsecond):
    at = datetime(2027, 1, 2, 3, 4, 5, microsecond)
    with stored.database.writing() as connection:
        bulk.insert(connection, conversations, [{"id": "c", "imported": False, "learn": True, "created_at": at}])
        assert connection.scalar(select(conversations.c.id).where(conversations.c.created_at == at)) == "c"
