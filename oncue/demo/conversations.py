"""The shop's example conversations, put together at random from model-written phrases."""

import json
import re
from datetime import date, timedelta
from pathlib import Path
from random import Random
from typing import Any

from oncue.agent import replies
from oncue.core.actions import Action
from oncue.core.events import Source
from oncue.demo.values import invent
from oncue.learner.lessons.slips import as_typed
from oncue.tools.documents import read_document

_PHRASES = read_document(Path(__file__).with_name("phrases.yaml"))
_NEEDS = {
    "track_order": ["order_id"],
    "find_orders": ["email"],
    "check_stock": ["product"],
    "refund_order": ["order_id"],
    "cancel_order": ["order_id"],
    "change_address": ["order_id", "address"],
    "reschedule_delivery": ["order_id", "day"],
    "request_callback": ["phone"],
}
READS = ("track_order", "find_orders", "check_stock")
WRITES = tuple(tool for tool in _NEEDS if tool not in READS)
_RESULTS = {
    "track_order": "Order {order_id} ({product}, ${total}) is shipped",
    "find_orders": "order {order_id} ({product})",
    "check_stock": "{total} in stock",
    "refund_order": "Refunded ${total}",
    "cancel_order": "Cancelled",
    "change_address": "Address changed",
    "reschedule_delivery": "Delivery on {date}",
    "request_callback": "We will ring you",
}


def conversation(number: int) -> dict[str, Any]:
    return _Story(Random(number)).tell() | {"id": f"shop-{number}"}


class _Story:
    def __init__(self, rng: Random) -> None:
        self._rng, self._today = rng, date(2027, 1, 1) + timedelta(rng.randrange(365))
        self._messages: list[dict[str, Any]] = []
        self._said, self._meant = invent(_PHRASES, self._today, rng)
        self._order_known = False

    def tell(self) -> dict[str, Any]:
        for _ in range(self._rng.choice([1, 1, 1, 1, 2, 2, 3])):
            if self._chance(0.15):
                self._user(self._pick(_PHRASES["small_talk"]))
                self._agent("How can I help?")
            self._request(self._rng.choice([*_NEEDS, "refund_order", "cancel_order"]))
        if self._chance(0.15):
            self._user(self._pick(_PHRASES["farewells"]))
        elif self._chance(0.8):  # the last report teaches little
            self._messages.pop()
        return {"started_at": f"{self._today}T12:00:00Z", "messages": self._messages}

    def _request(self, tool: str) -> None:
        same_order = self._order_known and tool != "find_orders" and self._chance(0.6)
        self._invent(keep_order=same_order)
        action = self._ask(tool, self._wording(tool, same_order), same_order)
        if action.tool in WRITES and "order_id" in action.arguments and self._chance(0.12):
            self._agent(replies.ask_to_confirm(action))
            tool = self._rng.choice([other for other in _PHRASES["switches"] if other != tool])
            self._invent(keep_order=True)
            words = [self._pick(_PHRASES["second_thoughts"]), self._pick(_PHRASES["switches"][tool])]
            words.insert(1, f"{self._pick(_PHRASES['asides'])}." if self._chance(0.25) else "")
            action = self._ask(tool, " ".join(filter(None, words)), True)
        elif "amount" in action.arguments and self._chance(0.12):
            self._agent(replies.ask_to_confirm(action))
            self._user(self._pick(_PHRASES["in_full"]))
            del action.arguments["amount"]
        elif action.tool in WRITES and self._chance(0.12):
            self._agent(replies.ask_to_confirm(action))
            name, fresh = self._rng.choice(list(action.arguments)), invent(_PHRASES, self._today, self._rng)
            self._said[name], action.arguments[name] = fresh.said[name], fresh.meant[name]
            self._user(self._pick(_PHRASES["corrections"]).replace("{right}", f"{{{name}}}"))
        # Most writes follow at once, so that the policy says "ready" as soon as it can; consent is asked by rule.
        if action.tool in WRITES and self._chance(0.25):
            self._agent(replies.ask_to_confirm(action))
            if self._chance(0.2):
                self._user(self._pick(_PHRASES["refuse"]))
                self._order_known = False
                return self._agent(replies.report(action.model_copy(update={"status": "dismissed"})))
            self._user(self._pick(_PHRASES["agree"]))
        self._call(action)

    def _invent(self, *, keep_order: bool) -> None:
        earlier = self._said["order_id"]
        self._said, self._meant = invent(_PHRASES, self._today, self._rng)
        if keep_order:
            self._said["order_id"] = self._meant["order_id"] = earlier

    def _wording(self, tool: str, same_order: bool) -> str:
        mention = "same" if same_order else "known" if self._chance(0.6) else "vague"
        text = self._pick(_PHRASES["requests"][tool]).replace("{order}", self._rng.choice(_PHRASES["order"][mention]))
        if "order_id" in _NEEDS[tool] and not same_order and "{order_id}" not in text and self._chance(0.25):
            before, after = (self._rng.choice(_PHRASES["order"][side]) for side in ("before", "after"))
            text = f"{before} {text}" if self._chance(0.4) else self._joined(text, after)
        if self._chance(0.35):
            text = self._joined(*self._rng.sample([text, self._pick(_PHRASES["asides"])], 2))
        if self._chance(0.25):
            text = f"{self._rng.choice(_PHRASES['later_openers' if self._messages else 'openers'])} {text}"
        return text + (self._rng.choice(_PHRASES["closers"]) if self._chance(0.3) and text[-1] != "?" else "")

    def _ask(self, tool: str, text: str, order_known: bool) -> Action:
        """The request, and the questions that it takes to complete it."""
        names = _NEEDS[tool] + ["amount"] * ("{amount}" in text)
        missing = [n for n in names if f"{{{n}}}" not in text and not (n == "order_id" and order_known)]
        arguments = {name: self._meant[name] for name in names}
        action = Action(id="", tool=tool, status="ready", arguments=arguments, missing=[], confidence=1)
        action.sources = dict.fromkeys(names, Source(kind="message"))
        if (name := self._rng.choice(names)) in ("order_id", "email", "phone", "day") and self._chance(0.06):
            wrong = invent(_PHRASES, self._today, self._rng).said[name]
            text = text.replace(
                f"{{{name}}}", self._rng.choice(_PHRASES["slips"]).format(wrong=wrong, right=f"{{{name}}}")
            )
        self._user(text)
        while missing:
            self._agent(replies.ask_for(action, missing))
            given = missing[: self._rng.randint(1, 2)] if self._chance(0.92) else []
            answers = [self._pick(_PHRASES["answers"][name]) for name in given]
            self._user(self._rng.choice([", ", " and "]).join(answers) or self._pick(_PHRASES["stalling"]))
            missing = missing[len(given) :]
        return action

    def _call(self, action: Action) -> None:
        function = {"name": action.tool, "arguments": json.dumps(action.arguments)}
        total = action.arguments.get("amount", self._rng.randint(5, 200))
        action.status = "done"
        action.result = _RESULTS[action.tool].format(**self._said, total=total, date=action.arguments.get("day"))
        self._messages.append({"role": "assistant", "tool_calls": [{"id": "call", "function": function}]})
        self._messages.append({"role": "tool", "tool_call_id": "call", "content": action.result})
        self._agent(replies.report(action))
        self._order_known = "order_id" in action.arguments or action.tool == "find_orders"

    def _pick(self, templates: list[str]) -> str:
        text = re.sub(r"\(([^()]*\|[^()]*)\)", lambda m: self._rng.choice(m[1].split("|")), self._rng.choice(templates))
        text = re.sub(r"\[([^][]*)\]", lambda m: self._rng.choice(m[1].split("|")) if self._chance(0.6) else "", text)
        text = re.sub(r"\{aside\}", lambda _: self._pick(_PHRASES["asides"]), text)
        return re.sub(r"\{(complaint|flaw|absence)\}", lambda m: self._rng.choice(_PHRASES[m[1]]), text)

    def _joined(self, first: str, second: str) -> str:
        return f"{first}{' ' if first[-1] in '?.' else self._rng.choice([', ', '. ', '. ', ' - '])}{second}"

    def _user(self, template: str) -> None:
        text = as_typed(template, self._rng, (0, 0.03, 0.25))
        self._messages.append({"role": "user", "content": text.format_map(self._said)})

    def _agent(self, text: str) -> None:
        self._messages.append({"role": "assistant", "content": text})

    def _chance(self, probability: float) -> bool:
        return self._rng.random() < probability
