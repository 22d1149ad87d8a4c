"""What the log of a served conversation proves, and to whom credit goes."""

import json

import numpy as np
import pytest
import torch

from oncue.agent.timing import Calibration, Timing, withdrawal
from oncue.core.events import Posted
from oncue.core.trail import Suggestion
from oncue.learner import gate
from oncue.learner.head import Head
from oncue.learner.lessons.lesson import Lesson
from oncue.learner.lessons.pages import UNKNOWN
from oncue.learner.live import experience
from oncue.learner.live.credit import Earned, advantages, importance
from oncue.learner.live.influence import effective_size, unwanted_tools, weights
from oncue.runtime.credit import Credited, Signal
from oncue.storage.log import Addition
from tests.crm import ask
from tests.desk import PATH
from tests.processes import oncue
from tests.shop import agent, call, result, user


@pytest.fixture(autouse=True)
def all_train(monkeypatch):
    monkeypatch.setattr(experience, "split_of", lambda *_: "train")


def fates(project, conversation="c"):
    lines = json.loads(oncue(project.home, "credit", conversation, "--json").stdout)
    return [
        (one["fate"], one["audience"], one["signal"] and one["signal"]["polarity"])
        for line in lines
        for one in line["suggestions"]
    ]


def imported(project):
    project.log.append(Addition("past", 0, [Posted(message=user("hello"))], imported=True))


def test_the_credit_log_says_who_saw_what_and_what_followed(start, crm, tmp_path):
    desk = start()
    desk.act("approve", edited := desk.say(ask("refund", order="1")), arguments={"order": "2"})
    desk.act("undo", edited).raise_for_status()
    desk.act("reject", desk.say(ask("refund", order="3")), cause="wrong_tool")
    desk.say(ask("verify"))
    desk.act("seen", desk.say(ask("refund", order="4")))
    desk.say(ask("verify", name="a"))
    desk.say(call("verify", name="a"), result())
    desk.say(call("refund", order="9"), result())
    crm.status = 422
    desk.act("approve", desk.say(ask("refund", order="5")))
    desk.post(f"{PATH}/outcome", json={"score": 0.5})
    assert fates(desk.runtime.project) == [
        ("undone", "operator", -1),
        ("rejected", "operator", -1),
        ("unseen", None, None),
        ("ignored", "operator", -1),
        ("by_hand", None, 1),
        ("missed", None, None),
        ("approved", "operator", 1),  # the tool's failure is not the operator's opinion
        ("standing", None, None),  # so it may be tried again
    ]
    oncue(tmp_path, "credit", "--output", "credit.jsonl")
    assert {json.loads(line)["outcome"] for line in (tmp_path / "credit.jsonl").read_text().splitlines()} == {0.5}


@pytest.mark.parametrize(("told", "signal"), [(True, -1), (False, None)])
def test_a_customers_mood_counts_only_for_what_they_were_told(start, told, signal):
    desk, angry = start(rules={"refund": {"mode": "auto"}}), user("No! That is not what I asked for, you did it wrong.")
    if told:
        headers, history = {"X-Conversation-Id": "c"}, [ask("refund", order="1")]
        reply = desk.post("/v1/chat/completions", json={"messages": history}, headers=headers).json()["choices"][0][
            "message"
        ]
        desk.post("/v1/chat/completions", json={"messages": [*history, reply, angry]}, headers=headers)
    else:
        desk.say(ask("refund", order="1"))
        desk.say(agent("Anything else?"), angry)
    assert fates(desk.runtime.project) == [("automatic", "user" if told else None, signal)]
    cases = experience.Experience(desk.runtime.project).cases("train")
    assert len(cases) == told and not any(case.is_reference("refund") for case in cases)


def test_too_early_may_come_back_and_any_other_rejection_may_not(start):
    desk = start()
    desk.act("reject", desk.say(ask("verify")), cause="too_early")
    desk.act("reject", again := desk.say(user("now, please")), cause="wrong_arguments")
    assert again["status"] == "ready" and desk.say(user("well?"))["status"] == "dismissed"


def test_silence_is_a_label_only_where_calls_by_hand_are_reported(project, engine, client, post, renderer):
    imported(project)
    engine.believe("find_customer", name="Ada Stone")
    (card,) = post(user("I'm Ada Stone, or Marsh"))["actions"]
    client.post(
        f"/v1/conversations/c/actions/{card['id']}/approve", json={"revision": 1, "arguments": {"name": "Marsh"}}
    )

    def first_step():
        lesson = Lesson(renderer, experience.Experience(project).cases("train")[0])
        return lesson.examples[0].probes[0].timings, [window.call.arguments for window in lesson.windows]

    assert first_step() == ([Timing.NOW, UNKNOWN, UNKNOWN, UNKNOWN], [{"name": "Marsh"}])
    client.post("/v1/conversations/d/messages", json={"messages": [user("boss"), call("call_manager"), result()]})
    assert first_step()[0] == [Timing.NOW, Timing.WAIT, Timing.WAIT, Timing.WAIT]


@pytest.mark.parametrize("split", ["train", "calibration", "gate"])
def test_where_few_logs_hold_every_call_a_tool_that_was_left_alone_counts_as_unwanted(start, monkeypatch, split):
    monkeypatch.setattr(experience, "split_of", lambda *_: split)
    desk = start()
    imported(project := desk.runtime.project)

    def serve(numbers):
        for path in (f"/v1/conversations/c{number}" for number in numbers):
            (card,) = desk.post(f"{path}/messages", json={"messages": [ask("refund", order="1")]}).json()["actions"]
            desk.post(f"{path}/actions/{card['id']}/approve", json={"revision": 1}).raise_for_status()
        desk.post("/v1/conversations/c0/messages", json={"messages": [ask("verify", name="nobody saw this")]})
        return [case.unjudged for case in experience.Experience(project).cases(split) if case.served][:2]

    assert serve(range(9)) == [project.catalog.keys() - {"refund"}] * 2
    assert serve([9]) == [{"verify"}, set()]


def test_scores_start_at_their_base_rates_and_a_tool_that_is_never_judged_as_a_rare_one():
    head, timings = Head(4, 2), torch.tensor([[Timing.WAIT, UNKNOWN]] * 300 + [[Timing.NOW, UNKNOWN]] * 100)
    head.start_from(
        logits := torch.eye(4), timings, torch.tensor([1] * 10 + [0] * 100 + [UNKNOWN] * 290), torch.tensor([0])
    )
    judged, never = Calibration().chances(head.readout()(logits[0].numpy()))
    assert judged[0] == pytest.approx(0.25, abs=0.01) and never.sum() < 0.02
    assert withdrawal(head.readout()(logits[0].numpy())) == pytest.approx(1 / 11, abs=0.005)


def test_exploration_is_logged_and_never_runs_a_call(project, engine, client, runtime):
    engine.believe("call_manager", "faint")
    runtime.serving.policy.calibration.ready, project.settings.serve.exploration = 0.1, 0.25

    def shown(name, **more):
        body = {"messages": [user("hm")], **more}
        return [
            bool(client.post(f"/v1/conversations/{name}{n}/messages", json=body).json()["actions"]) for n in range(60)
        ]

    drawn = shown("a")
    decided = [project.log.read(f"a{n}")[-1] for n in range(60)]
    assert 5 < sum(drawn) < 25 and [one.propensity for one in decided] == [0.25 if one else 0.75 for one in drawn]
    assert not any(shown("b", learn=False))
    runtime.toolbox._rules["call_manager"] = runtime.toolbox.rule("call_manager").model_copy(update={"mode": "auto"})
    assert not any(shown("c"))
    standing = client.post(f"/v1/conversations/a{drawn.index(True)}/messages", json={"messages": []}).json()
    assert standing["actions"][0]["status"] == "ready"


def test_a_canarys_writes_only_suggest(start, crm):
    desk = start(rules={"refund": {"mode": "auto"}})
    serving = desk.runtime.serving
    serving.canary, serving._share = type(serving.policy)(), 1
    assert desk.say(ask("refund", order="1"))["status"] == "ready" and not crm.received


def made(tool="refund", fate="approved", by="ann", **more):
    known = {"number": 0, "action": "a", "arguments": {}, "status": "done", "step": 1, "spoken": 1, "policy": "v"}
    return Suggestion(**known | {"tool": tool, "fate": fate, "by": by} | more)


def test_credit_is_normalised_among_comparable_suggestions():
    def earned(name, signal, outcome=None, **more):
        return Earned(name, Credited(**vars(made(**more)), signal=signal), outcome)

    found = advantages(
        [
            earned("good", Signal(1, True), 1),
            earned("approved, and it ended badly", Signal(1, True), 0),
            earned("rejected", Signal(-1, True), 1, status="dismissed", fate="rejected"),
            earned("also rejected", Signal(-1, True), tool="other", status="dismissed", fate="rejected"),
            earned("pleased", Signal(1, False), audience="user"),
            earned("cross", Signal(-1, False), audience="user"),
            earned("cross about another tool", Signal(-1, False), audience="user", tool="other"),
            earned("unseen", None, 1, status="dismissed", fate="unseen"),
        ]
    )
    verdict, pair = 0.5 * 0.866, 0.707
    expected = [verdict + 0.3 * pair, verdict - 0.3 * pair, -verdict, -verdict, 0.15 * pair, -0.15 * pair, 0]
    assert [one[0] for one in found.values()] == pytest.approx(expected, abs=0.001)
    assert [importance(made(propensity=chance, confidence=0.4)) for chance in (1, 0.5, 0.02)] == [1, 2, 5]


def test_no_one_person_outweighs_the_rest():
    regular = {f"r{n}": ("regular", [made(by="bo")]) for n in range(50)}
    found = weights(regular | {f"o{n}": (None, [made(by="ann")]) for n in range(200)}, 10)
    assert (found["r0"], found["o0"]) == (0.2, 0.25) and effective_size([1, 1, 2]) == 2.7


def test_a_run_of_rejections_mutes_a_tool_until_it_is_called_again():
    def refusals(count, by="ann", **more):
        return [(f"{by} {n}", [made(fate="rejected", by=by, **more)]) for n in range(count)]

    past, call = [("old", [made()])] * 100, ("new", [made(fate="missed", by=None)])
    assert [unwanted_tools(past + refusals(count)) for count in (6, 7)] == [set(), {"refund"}]
    assert not unwanted_tools(past + refusals(50) + [call] * 4)
    assert not unwanted_tools(refusals(9, cause="too_early")) and not unwanted_tools(refusals(1) * 9)
    assert not unwanted_tools([one for undo in refusals(9) for one in (undo, ("x", [made(fate="automatic", by=None)]))])
    assert not unwanted_tools(refusals(9, propensity=0.02))
    team = [("x", [made("other", by="bo"), made("other", by="cy")])]
    assert not unwanted_tools(team + refusals(9)) and unwanted_tools(team + refusals(6) + refusals(1, "bo"))


def test_a_tool_that_is_only_mistaken_for_another_is_not_muted_but_one_that_was_replaced_is():
    def history(marks, gap=0):
        other = [made(fate="rejected"), made("call_manager", "missed", None, spoken=1 + gap)]
        return [(str(n), other if mark == "x" else [made()]) for n, mark in enumerate(marks)]

    assert not unwanted_tools(history("xxxxx." * 10 + "xx"))
    assert unwanted_tools(history("xxxxx." * 10 + "xx", gap=4)) == {"refund"}
    assert unwanted_tools(history("." * 50 + "x" * 7)) == {"refund"}


def test_the_gate_needs_a_clear_gain_and_no_tool_worse():
    def counts(*hits):
        """Each tool is called and suggested once in each of 100 conversations, and is timely in so many."""
        return np.array([[[[1, 1, n < timely] for timely in hits]] * 2 for n in range(100)], np.float64)

    def passes(new, old):
        return gate.compare("ab", counts(*new), counts(*old)).passed

    assert passes((80, 60), (60, 60)) and not passes((61, 60), (60, 60)) and not passes((60, 60), (60, 60))
    assert not passes((100, 50), (60, 60))
    for timely, passed in ((60, True), (50, False)):
        assert gate.compare("ab", counts(timely, timely), counts(60, 60), refitted=True).passed == passed
    rare = np.tile(np.eye(10)[:, None, :, None], (10, 2, 1, 3))  # ten tools, each with too few calls to judge alone
    muted = np.zeros((100, 2, 1, 3))
    new, old = np.concatenate([rare * [1, 1, 0.7], muted], 2), np.concatenate([rare, muted + np.array([3, 0, 0])], 2)
    found = gate.compare("abcdefghijk", new, old)
    assert found.figures["bound"] > 0 and not found.passed


def test_a_reply_that_was_taken_back_gets_no_reaction(start):
    desk, history = start(), [user("When do you open?")]

    def reply(messages):
        answer = desk.post("/v1/chat/completions", json={"messages": messages}, headers={"X-Conversation-Id": "c"})
        return answer.json()["choices"][0]["message"]

    reply([ask("refund", order="1")])
    reply([*history, reply(history), user("No! That is not what I asked for, you did it wrong.")])
    assert [found[1:] for found in fates(desk.runtime.project)] == [(None, None)]


def test_windows_that_are_saved_again_keep_the_calls_made_since(start):
    (desk := start()).say(user("Refund 1"), call("refund", order="1"), result())
    for later in ([user("And 555"), call("refund", order="555"), result()], []):
        shown = desk.get(f"{PATH}/timeline").json()
        body = {"turns": shown["length"], "windows": shown["labels"]["windows"]}
        desk.put(f"{PATH}/windows", json=body).raise_for_status()
        desk.say(*later)
    assert [mark["arguments"]["order"] for mark in body["windows"]] == ["1", "555"]
