from itertools import islice

import pytest

from oncue.client import Client
from oncue.core.errors import Conflict, NotFound
from tests.crm import ask
from tests.processes import KEY


def test_a_refund_through_the_client(start, crm):
    with Client(str(start().base_url), KEY) as client:
        (action,) = client.post("ticket #7", [ask("refund", order="1182")]).actions
        assert client.approve("ticket #7", action, {"order": "1128"}).actions[0].status == "done"
        with pytest.raises(Conflict, match="already done"):
            client.reject("ticket #7", action)
        assert [change.status for change in islice(client.follow("ticket #7"), 3)] == ["ready", "running", "done"]
        assert client.outcome("ticket #7", 1).outcome == client.get("ticket #7").outcome == 1
        client.erase("ticket #7")
        with pytest.raises(NotFound):
            next(client.follow("ticket #7"))
    assert crm.bodies() == [{"order": "1128"}]


def test_a_card_that_has_changed_is_not_rejected_unseen(start):
    with Client(str((desk := start()).base_url), KEY) as client:
        (seen,) = client.post("c", [ask("refund", order="1182")], customer="kim").actions
        client.post("c", [ask("refund", order="1128")])
        with pytest.raises(Conflict, match="stale"):
            client.reject("c", seen)
    assert desk.statuses() == ["ready"] and desk.runtime.project.log.of_customer("kim") == ["c"]
