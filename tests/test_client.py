from itertools import islice

import httpx2
import pytest

from oncue.client import Client
from oncue.core.errors import Conflict, NotFound
from tests.crm import ask
from tests.desk import open_desk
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


def test_following_goes_on_after_a_restart_and_ends_at_an_erasure(crm, tmp_path):
    crm.configure(tmp_path)
    with open_desk(tmp_path) as desk:
        client = Client(str(desk.base_url), KEY)
        client.post("c", [ask("refund", order="1182")])
        changes = client.follow("c")
        assert next(changes).arguments == {"order": "1182"}
    with open_desk(tmp_path, port=desk.base_url.port), client:
        client.post("c", [ask("refund", order="1128")])
        assert next(changes).arguments == {"order": "1128"}
        client.erase("c")
        client.post("c", [ask("refund", order="7")])
        assert list(changes) == []


def test_following_fails_once_the_server_has_stayed_away(crm, tmp_path):
    crm.configure(tmp_path)
    with open_desk(tmp_path) as desk:
        client = Client(str(desk.base_url), KEY, timeout=2)
        desk.say(ask("refund", order="1182"))
        next(changes := client.follow("c"))
    with client, pytest.raises(httpx2.ConnectError):
        next(changes)
