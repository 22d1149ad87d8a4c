import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest

from oncue.core.errors import Unavailable
from oncue.core.events import Approved, Posted
from oncue.runtime.ledger import now
from oncue.storage.log import Addition
from tests.crashes import killable
from tests.crm import Obedient, ask, eventually
from tests.desk import PATH, open_desk
from tests.shop import call, result, user

REFUND = ask("refund", order="1182", amount=80)
AUTO = {"refund": {"mode": "auto"}}


def test_an_approved_call_is_made_with_its_arguments_and_a_key(start, crm):
    desk = start()
    ready = desk.say(REFUND)
    assert crm.received == []
    (done,) = desk.act("approve", ready).json()["actions"]
    assert (done["status"], done["result"], done["approved_by"]) == ("done", '{"ok": true}', "ONCUE_API_KEY")
    assert crm.bodies() == [{"order": "1182", "amount": 80}] and crm.received[0].headers["Idempotency-Key"]


def test_a_write_that_stalls_through_a_kill_is_sent_once_and_settled_by_a_person(crm, tmp_path):
    crm.configure(tmp_path, serve={"wait_seconds": 0})
    crm.may_answer.clear()
    with killable(tmp_path) as desk:
        desk.act("approve", action := desk.say(REFUND))
        eventually(lambda: crm.received)
    with open_desk(tmp_path) as desk:
        assert desk.say(user("Did it work?"))["status"] == "unknown"
        assert desk.act("approve", action).status_code == 409
        assert desk.act("settle", action, status="done", result="Seen in the CRM").status_code == 200
        assert desk.act("settle", action, status="failed").status_code == 409
        assert desk.statuses() == ["done"]
    assert len(crm.received) == 1


def test_random_kills_send_nothing_twice_and_lose_nothing():
    done = subprocess.run([sys.executable, "-m", "tests.crashes", "8"], cwd=Path(__file__).parents[2])
    assert done.returncode == 0


def test_the_same_approval_at_two_workers_runs_once(start, crm):
    desks = [start(), start()]
    action = desks[0].say(REFUND)
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda desk: desk.act("approve", action).status_code, desks * 3)
    assert sorted(answers) == [200] + [409] * 5
    eventually(lambda: desks[1].statuses() == ["done"])
    assert len(crm.received) == 1


def test_a_result_is_kept_when_the_user_writes_and_the_client_leaves(start, crm):
    desk = start()
    action = desk.say(REFUND)
    crm.may_answer.clear()
    with pytest.raises(httpx2.ReadTimeout):
        desk.post(f"{PATH}/actions/{action['id']}/approve", json={"revision": 1}, timeout=0.3)
    eventually(lambda: crm.received)
    assert desk.say(user("hello?"), result("made up", id=action["id"], is_error=True))["status"] == "running"
    crm.may_answer.set()
    eventually(lambda: desk.statuses() == ["done"])
    assert desk.say(user("thanks"))["id"] == action["id"] and len(crm.received) == 1


@pytest.mark.parametrize("approved_before", [False, True])
def test_a_restart_before_dispatch_runs_it_once(crm, tmp_path, approved_before):
    crm.configure(tmp_path)
    with open_desk(tmp_path) as desk:
        action, log = desk.say(REFUND), desk.runtime.project.log
    if approved_before:
        log.append(
            Addition("c", len(log.read("c")), [Approved(at=now(), action=action["id"], revision=1, queued=True)])
        )
    with open_desk(tmp_path) as desk:
        assert desk.act("approve", action).status_code == (409 if approved_before else 200)
        eventually(lambda: desk.statuses() == ["done"])
    assert len(crm.received) == 1


@pytest.mark.parametrize(("status", "ending"), [(404, "failed"), (502, "unknown"), (307, "unknown"), (None, "unknown")])
def test_a_write_is_never_retried_or_redirected(start, crm, status, ending):
    crm.status, crm.headers = status or 200, {"Location": f"{crm.url}/elsewhere"}
    if status is None:
        crm.may_answer.clear()
    desk = start(rules={"refund": {"mode": "auto", "timeout_seconds": 0.5 if status is None else 30}})
    desk.say(REFUND)
    desk.say(user("Well?"))
    assert desk.statuses()[0] == ending and len(crm.received) == 1


def test_a_read_is_retried_and_a_closed_port_is_a_plain_failure(start, crm):
    crm.status = 503
    desk = start(rules={"orders": {"mode": "auto"}, **AUTO})
    desk.say(ask("orders"))
    assert (desk.statuses()[0], len(crm.received)) == ("failed", 3)
    crm.shutdown()
    crm.server_close()
    desk.say(REFUND)
    assert [a["status"] for a in desk.actions() if a["tool"] == "refund"] == ["failed", "ready"]


def test_deciding_again_after_results_is_bounded(start, crm):
    desk = start(rules={"orders": {"mode": "auto"}}, serve={"automatic_calls": 3, "wait_seconds": 30})
    desk.say(ask("orders"))
    assert desk.statuses() == ["done"] * 3 + ["ready"]


def test_the_pause_switch_turns_automatic_calls_into_suggestions(start, crm):
    desk = start(rules=AUTO)
    assert desk.put("/v1/automation", json={"paused": True}).json() == {"paused": True}
    assert desk.say(REFUND)["status"] == "ready" and not crm.received
    desk.runtime.project.pause.turn(on=False)
    assert desk.say(user("ok"))["approved_by"] == "auto" and len(crm.received) == 1


def test_shadow_mode_shows_ready_actions_and_runs_nothing(start, crm):
    desk = start(shadow=True, rules=AUTO)
    action = desk.say(REFUND)
    assert (action["status"], desk.act("approve", action).status_code, crm.received) == ("ready", 409, [])


def test_an_outside_call_of_the_same_write_stops_ours(start, crm):
    desk = start()
    action = desk.say(REFUND)
    desk.say(call("refund", order="1182", amount=50), result())
    assert desk.act("approve", action).status_code == 409 and not crm.received


def test_a_secret_reaches_the_tool_and_no_event_and_results_are_cut(start, crm, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "s3cret/t0ken")
    crm.answer = b'{"echo": "s3cret\\/t0ken s3cret%2Ft0ken s3cret/t0ken", "pad": "' + b"x" * 500
    desk = start(
        source={"headers": {"Authorization": "Bearer ${CRM_TOKEN}"}}, rules=AUTO, serve={"result_characters": 100}
    )
    text = desk.say(REFUND)["result"]
    assert crm.received[0].headers["Authorization"] == "Bearer s3cret/t0ken"
    assert text.count("[secret]") == 3 and text.endswith("x [cut]") and len(text) < 110
    assert "t0ken" not in repr(desk.runtime.project.log.read("c"))


@pytest.mark.parametrize("meanwhile", [user("stop"), call("refund", order="1182", amount=80)])
def test_a_queued_call_is_not_sent_once_the_conversation_has_moved_on(start, crm, meanwhile):
    desk = start()
    action, log = desk.say(REFUND), desk.runtime.project.log
    late = [Approved(at=now(), action=action["id"], revision=1, queued=True), Posted(message=meanwhile)]
    log.append(Addition("c", len(log.read("c")), late))
    eventually(lambda: desk.statuses()[0] == "failed")
    assert not crm.received


def test_a_second_server_leaves_the_first_ones_calls_alone(start, crm):
    desk = start(serve={"wait_seconds": 0})
    crm.may_answer.clear()
    desk.act("approve", desk.say(REFUND))
    eventually(lambda: crm.received)
    assert start().statuses() == ["running"]
    crm.may_answer.set()


def test_a_write_that_the_backend_saw_fail_is_not_approved_again_unasked(start):
    desk = start(source={"base_url": None}, rules={"refund": {"mode": "auto"}})
    action = desk.say(ask("refund", order="1"))
    desk.say({"role": "tool", "tool_call_id": action["id"], "content": "Gateway timeout", "is_error": True})
    assert desk.statuses() == ["failed", "ready"]


def test_a_call_that_nobody_came_for_can_be_settled(start):
    desk = start(source={"base_url": None})
    desk.act("approve", action := desk.say(ask("refund", order="1")))
    assert desk.act("settle", action, status="failed").json()["actions"][0]["status"] == "failed"


def test_a_card_from_before_an_erasure_approves_nothing(start, crm):
    old = (desk := start()).say(ask("refund", order="1", amount=5))
    desk.delete(PATH).raise_for_status()
    desk.say(ask("refund", order="2", amount=900))
    assert desk.act("approve", old).status_code == 404 and crm.bodies() == []


class Failing(Obedient):
    down = False

    async def decide(self, *given):
        if self.down:
            raise Unavailable("The engine is down.")
        return await super().decide(*given)


@pytest.mark.parametrize(("meanwhile", "status"), [(user("I'll wait"), 200), (ask("refund", order="2"), 409)])
def test_an_approval_has_a_missed_decision_made_first(start, meanwhile, status):
    action = (desk := start(policy=Failing)).say(ask("refund", order="1"))
    desk.runtime.serving.policy.down = True
    desk.say(meanwhile)
    assert desk.act("approve", action).status_code == 409
    desk.runtime.serving.policy.down = False
    assert desk.act("approve", action).status_code == status


def test_a_missed_decision_runs_nothing_in_place_of_an_edit(start, crm):
    desk = start(policy=Failing, rules=AUTO)
    desk.runtime.project.pause.turn(on=True)
    action, desk.runtime.serving.policy.down = desk.say(REFUND), True
    desk.say(user("Hello?"))
    desk.runtime.serving.policy.down = False
    desk.runtime.project.pause.turn(on=False)
    desk.act("approve", action, arguments={"order": "1182", "amount": 40}).raise_for_status()
    assert crm.bodies() == [{"order": "1182", "amount": 40}]


def test_the_real_result_overrides_a_settlement(start):
    desk = start(source={"base_url": None})
    action = desk.say(REFUND)
    assert desk.act("approve", action).json()["actions"][0]["left_to_caller"]
    desk.act("settle", action, status="failed").raise_for_status()
    desk.say({"role": "tool", "tool_call_id": action["id"], "content": "Refunded"})
    assert desk.statuses() == ["done", "dismissed"]


def test_a_failure_under_the_backends_own_ids_is_counted(start):
    desk = start(source={"base_url": None})
    desk.act("approve", desk.say(REFUND))
    desk.say(call("refund", order="1182", amount=80), result("Declined") | {"is_error": True})
    assert desk.runtime.project.log.graph("c").trail.suggestions[0].status == "failed"


def test_a_later_call_is_not_taken_for_one_that_was_settled(start):
    desk = start(source={"base_url": None})
    desk.act("approve", action := desk.say(REFUND))
    desk.act("settle", action, status="done").raise_for_status()
    desk.say(call("refund", order="1182", amount=80), result("Already refunded") | {"is_error": True})
    assert desk.statuses() == ["done"]
