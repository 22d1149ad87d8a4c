"""The console in a real Chromium, on a real server."""

import json
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from oncue.agent.labels import Labels
from oncue.demo.project import STARTER
from oncue.learner.live import experience
from oncue.storage.project import Project
from tests.crm import ask, eventually, running_crm
from tests.demo.test_demo import refunded
from tests.processes import KEY, ONCUE
from tests.services import absent
from tests.shop import agent, call, result, user
from tests.variants import publish_variant

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        absent("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, a breach of the content policy, or a request to another host."""
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield page
    assert faults == []


def sign_in(page, desk, key=KEY, to="inbox"):
    page.goto(f"{desk.base_url}/#/{to}")
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


@contextmanager
def demo(folder):
    command = [*ONCUE, "demo", "--web", "--folder", folder]
    with subprocess.Popen(["env", "BROWSER=true", *command], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def test_sign_in_refuses_a_wrong_key_and_keeps_the_right_one_out_of_urls_and_cookies(page, start):
    sign_in(page, desk := start(), "wrong")
    expect(page.get_by_role("alert")).to_have_text("That key is not valid.")
    page.get_by_label("API key").fill(KEY)
    press(page, "Sign in")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert KEY not in page.url and page.context.cookies() == []
    assert "default-src 'none'" in desk.get("/").headers["Content-Security-Policy"]
    press(page, "Sign out")
    expect(page.get_by_label("API key")).to_be_visible()


def test_the_demo_takes_a_refund_from_the_first_message_to_done_and_rolls_back(page, tmp_path):
    with demo(tmp_path) as link:
        page.goto(link)
        press(page, "My kettle leaks, I want my money back")
        expect(page.get_by_role("article", name="refund order, pending")).to_contain_text("Waits for order id")
        assert "ticket" not in page.url
        page.get_by_label("Message").fill("It is order 1182")
        press(page, "Send")
        expect(page.get_by_label("Action graph").locator("mark")).to_have_text("1182")
        expect(page.get_by_role("log")).to_contain_text("Shall I go ahead")
        page.get_by_label("Message").fill("yes")
        press(page, "Send")
        expect(page.get_by_role("article", name="refund order, done")).to_contain_text("Refunded $80")
        assert refunded(tmp_path, "1182") == 80

        project = Project(tmp_path / "oncue.yaml")
        starter, other = project.adapters.active(), publish_variant(project, STARTER)
        page.get_by_role("link", name="Learning").click()
        press(page, "Promote")
        press(page.get_by_role("dialog"), "Promote")
        expect(page.get_by_text(f"Serving {other}.")).to_be_visible()
        press(page, "Roll back")
        press(page.get_by_role("dialog"), "Roll back")
        expect(page.get_by_text(f"Serving {starter}.")).to_be_visible()

        (later := page.context.new_page()).goto(link)
        expect(later.get_by_role("alert")).to_contain_text("has been used")


def test_a_card_comes_live_is_recorded_as_seen_and_is_edited(page, start, crm):
    sign_in(page, desk := start())
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    desk.say(ask("refund", order="1182", amount=80))
    eventually(lambda: page.wait_for_timeout(50) or desk.get("/v1/inbox").json()["ready"][0]["seen_by"])
    press(page, "Edit")
    page.get_by_label("amount").fill("40")
    press(page.get_by_role("dialog"), "Approve")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert eventually(crm.bodies) == [{"order": "1182", "amount": 40}]


def test_a_stale_card_is_refused_and_an_unknown_outcome_is_settled(page, start, crm):
    sign_in(page, desk := start())
    desk.say(ask("refund", order="1182"))
    press(page, "Edit")
    desk.say(ask("refund", order="1128"))
    press(page.get_by_role("dialog"), "Approve")
    expect(page.get_by_role("dialog")).to_contain_text("stale")
    page.keyboard.press("Escape")
    expect(page.get_by_role("article")).to_contain_text("1128")
    assert not crm.received
    crm.status = 504
    expect(page.locator("[inert]")).to_have_count(0)
    press(page, "Approve")
    press(page, "Settle")
    page.get_by_label("Outcome").select_option("done")
    press(page.get_by_role("dialog"), "Settle")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert desk.statuses() == ["done"] and crm.bodies() == [{"order": "1128"}]


def test_a_corrected_window_and_reaction_reach_the_learner(page, start, monkeypatch):
    desk = start()
    desk.say(user("My kettle leaks"), agent("Which order?"), user("1182"), agent("One moment."), user("Fine"))
    desk.say(call("refund", order="1182"), result())
    sign_in(page, desk, to="conversations")
    page.get_by_label("Search").fill("KETTLE")
    page.get_by_role("link", name="My kettle leaks").click()
    press(page, "Correct windows")
    page.get_by_label("Ready from").fill("5")
    press(page, "Save")
    expect(page.get_by_text("windows by a reviewer")).to_be_visible()
    page.get_by_label("Reaction to turn 4").select_option("challenges")
    expect(page.get_by_text("Saved.")).to_be_visible()
    monkeypatch.setattr(experience, "split_of", lambda *_: "train")
    desk.runtime.project.catalog = desk.runtime.toolbox.catalog  # Playwright holds this thread's event loop
    (case,) = experience.Experience(desk.runtime.project).cases("train")
    assert (
        case.labels.windows[0].ready_from
        == 5
        != Labels.by_rule(case.facts, desk.runtime.project.catalog).windows[0].ready_from
    )
    assert desk.get("/v1/conversations/c/timeline").json()["segments"][1]["reaction"]["kind"] == "challenges"


def test_markup_stays_text_on_every_page(page, start, crm):
    desk, crm.answer = start(), MARKUP.encode()
    desk.act("approve", desk.say(user(MARKUP), call(MARKUP), result(MARKUP), ask("refund", order=MARKUP)))
    desk.say(ask("verify", name=MARKUP))
    sign_in(page, desk)
    page.evaluate("sessionStorage.playground = 'c'")
    for name in ("inbox", "conversations", "conversations/c", "playground"):
        page.goto(f"{desk.base_url}/#/{name}")
        expect(page.locator(f".page.{name.partition('/')[0]}")).to_contain_text(MARKUP)
        expect(page.locator("main img, main b")).to_have_count(0)


def test_a_role_sees_only_its_own_pages_and_buttons(page, start):
    (desk := start()).say(ask("verify"))
    sign_in(page, desk, desk.runtime.project.keys.create("crm", ["backend"]))
    expect(page.get_by_role("article").get_by_role("button")).to_have_text(["Reject"])
    page.get_by_role("link", name="Learning").click()
    expect(page.get_by_text("No runs yet")).to_be_visible()
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
    press(page, "Sign out")
    sign_in(page, desk, desk.runtime.project.keys.create("widget", ["chat"]), "tools")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Playground", "Inbox"])


def test_another_sites_page_cannot_act_for_a_signed_in_user(page, start, crm):
    action = (desk := start()).say(ask("verify"))
    sign_in(page, desk)
    expect(page.get_by_role("article")).to_be_visible()
    target = f"{desk.base_url}/v1/conversations/c/actions/{action['id']}/approve"
    with running_crm() as other:
        other.answer, other.headers = (
            f'<iframe src="{desk.base_url}/"></iframe>'.encode(),
            {"Content-Type": "text/html"},
        )
        (theirs := page.context.new_page()).goto(other.url)
        theirs.evaluate(
            "url => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include', body: '{\"revision\": 1}'})",
            target,
        )
        assert theirs.frames[1].locator("form, nav").count() == 0
    assert desk.statuses() == ["ready"] and not crm.received


def test_an_edit_keeps_every_digit_of_a_long_number(page, start, tmp_path):
    schema = {"properties": {name: {"type": "integer", "maximum": 2**63 - 1} for name in ("order", "account")}}
    (tmp_path / "own.json").write_text(json.dumps([{"name": "move", "parameters": schema}]))
    sign_in(page, desk := start(tools=[{"file": "own.json"}]))
    desk.say(ask("move", order=1234567890123456789, account=1))
    expect(page.get_by_text("1234567890123456789", exact=True)).to_be_visible()
    press(page, "Edit")
    page.get_by_label("account").fill("9007199254740993")
    press(page.get_by_role("dialog"), "Approve")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert desk.actions()[0]["arguments"] == {"order": 1234567890123456789, "account": 9007199254740993}


def test_an_amount_with_a_comma_is_not_read_as_another(page, start, tmp_path):
    schema = {"properties": {"amount": {"type": "number"}}}
    (tmp_path / "own.json").write_text(json.dumps([{"name": "pay", "parameters": schema}]))
    sign_in(page, desk := start(tools=[{"file": "own.json"}]))
    desk.say(ask("pay", amount=80))
    press(page, "Edit")
    for typed in ("12,50", "12.50"):
        page.get_by_label("amount").clear()
        page.get_by_label("amount").press_sequentially(typed)
        press(page.get_by_role("dialog"), "Approve")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert desk.actions()[0]["arguments"] == {"amount": 12.5}


def test_an_approved_call_that_fails_later_is_reported(page, start, crm):
    sign_in(page, desk := start(serve={"wait_seconds": 0}))
    crm.status, crm.answer = 402, b"Card expired"
    crm.may_answer.clear()
    desk.say(ask("refund", order="1182"))
    press(page, "Approve")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    crm.may_answer.set()
    expect(page.get_by_role("alert")).to_contain_text("refund failed in conversation c: HTTP 402: Card expired")


def test_cards_keep_their_places_as_others_come_and_go(page, start, crm):
    def order(number):
        turn = {"messages": [ask("refund", order=f"n{number}")]}
        return desk.post(f"/v1/conversations/{number}/messages", json=turn).json()["actions"][0]["id"]

    def card(number):
        return page.get_by_role("article").filter(has=page.get_by_text(f"n{number}", exact=True))

    desk = start()
    actions = [order(number) for number in range(50)]
    sign_in(page, desk)
    card(1).hover()
    place = card(6).bounding_box()
    desk.post(f"/v1/conversations/4/actions/{actions[4]}/reject").raise_for_status()
    expect(card(4)).to_have_count(0)
    for number in range(50, 53):
        order(number)
    expect(page.get_by_role("button", name="Show 3 more")).to_be_visible()
    assert card(6).bounding_box() == place and not page.locator("[inert]").count()
    press(card(0), "Approve")  # the server's first page holds neither this nor the next
    desk.delete("/v1/conversations/1").raise_for_status()
    expect(card(0).or_(card(1))).to_have_count(0)
    page.mouse.move(0, 0)
    expect(page.locator(".gap")).to_have_count(0)
    expect(card(52)).to_be_visible()
    assert crm.bodies() == [{"order": "n0"}]


def test_a_tab_out_of_sight_holds_no_connection_and_catches_up(page, start):
    turn = """hidden => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    with page.expect_response("**/inbox/events"):
        sign_in(page, desk := start())
    with page.expect_event("requestfailed", lambda request: request.url.endswith("/events")):
        page.evaluate(turn, True)
    desk.say(ask("verify"))
    page.evaluate(turn, False)
    expect(page.get_by_role("article")).to_be_visible()


def test_a_reviewer_does_not_erase_anothers_windows_unseen(page, start):
    (desk := start()).say(user("Refund 1182"), agent("Right"), call("refund", order="1182"), result())
    sign_in(page, desk, to="conversations/c")
    press(page, "Correct windows")
    desk.put("/v1/conversations/c/windows", json={"turns": 3, "windows": []}).raise_for_status()
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text("Someone else")
    press(page, "Cancel")
    press(page, "Correct windows")
    press(page, "Add a window")
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert len(desk.get("/v1/conversations/c/timeline").json()["labels"]["windows"]) == 1
