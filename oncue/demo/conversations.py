"""The shop's example conversations, put together at random from model-written phrases."""

import json
import re
from datetime import date, timedelta
from pathlib import Path
from random import Random
from typing import Any

from oncue.agent import dates, replies
from oncue.core.actions import Action
from oncue.core.events import Source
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
        self._said, self._meant = self._invent()
        self._order_known = False

    def tell(self) -> dict[str, Any]:
        for _ in range(self._rng.choice([1, 1, 2, 2, 3])):
            if self._chance(0.25):
                self._user(self._pick(_PHRASES["small_talk"]))
                self._agent("How can I help?")
            self._request(self._rng.choice([*_NEEDS, "refund_order"]))
        if self._chance(0.3):
            self._user(self._pick(_PHRASES["farewells"]))
        return {"started_at": f"{self._today}T12:00:00Z", "messages": self._messages}

    def _request(self, tool: str) -> None:
        same_order = self._order_known and tool != "find_orders" and self._chance(0.6)
        earlier = self._said["order_id"]
        self._said, self._meant = self._invent()
        if same_order:
            self._said["order_id"] = self._meant["order_id"] = earlier
        mention = "same" if same_order else "known" if self._chance(0.65) else "vague"
        text = self._pick(_PHRASES["requests"][tool]).replace("{order}", self._rng.choice(_PHRASES["order"][mention]))
        if self._chance(0.35):
            text = f"{self._rng.choice(_PHRASES['later_openers' if self._messages else 'openers'])} {text}"
        self._user(text + (self._rng.choice(_PHRASES["closers"]) if self._chance(0.4) and text[-1] != "?" else ""))
        names = _NEEDS[tool] + ["amount"] * ("{amount}" in text)
        missing = [n for n in names if f"{{{n}}}" not in text and not (n == "order_id" and same_order)]
        action = Action(
            id="", tool=tool, status="ready", arguments={n: self._meant[n] for n in names}, missing=[], confidence=1
        )
        action.sources = dict.fromkeys(names, Source(kind="message"))
        self._order_known = False
        while missing:
            self._agent(replies.ask_for(action, missing))
            given = missing[: self._rng.randint(1, 2)]
            self._user(self._rng.choice([", ", " and "]).join(self._pick(_PHRASES["answers"][name]) for name in given))
            missing = missing[len(given) :]
        # Most writes follow at once, so that the policy says "ready" as soon as it can; consent is asked by rule.
        if tool in WRITES and self._chance(0.35):
            self._agent(replies.ask_to_confirm(action))
            if self._chance(0.2):
                self._user(self._rng.choice(_PHRASES["refuse"]))
                return self._agent(replies.report(action.model_copy(update={"status": "dismissed"})))
            self._user(self._rng.choice(_PHRASES["agree"]))
        self._call(action)

    def _call(self, action: Action) -> None:
        function = {"name": action.tool, "arguments": json.dumps(action.arguments)}
        total = action.arguments.get("amount", self._rng.randint(5, 200))
        action.status, action.result = (
            "done",
            _RESULTS[action.tool].format(**self._said, total=total, date=self._meant["day"]),
        )
        self._messages.append({"role": "assistant", "tool_calls": [{"id": "call", "function": function}]})
        self._messages.append({"role": "tool", "tool_call_id": "call", "content": action.result})
        self._agent(replies.report(action))
        self._order_known = "order_id" in action.arguments or action.tool == "find_orders"

    def _invent(self) -> tuple[dict[str, str], dict[str, Any]]:
        """Fresh values: as the user says them, and as the tool needs them."""
        rng = self._rng
        name, other = rng.sample(_PHRASES["names"], 2)
        street = f"{rng.randint(1, 999)} {name.title()} {rng.choice(['Street', 'St', 'Road', 'Ave', 'Lane', 'Drive'])}"
        address = street + rng.choice(["", f", Apt {rng.randint(1, 30)}", *[f", {rng.choice(_PHRASES['towns'])}"] * 2])
        day = self._today + timedelta(rng.randint(4, 25))
        phrase = rng.choice(
            ["tomorrow", f"{day:%A}", f"next {day:%A}", f"{day:%B} {day.day}", f"{day.day} {day:%b}", str(day)]
        )
        amount = rng.choice([rng.randint(3, 150), rng.randint(3, 150), rng.randint(3, 90) + 0.25])
        shape = rng.choice(
            ["###-###-####", "(###) ###-####", "0#### ######", "+## ### #######", "##########", "###-####"]
        )
        local = f"{name}{rng.choice(['', '.', '_'])}{rng.choice([other, rng.randint(1, 99), 'x'])}"
        meant = {
            "order_id": str(rng.randint(1000, rng.choice([9999, 9999, 999999]))),
            "email": f"{local}@example.{rng.choice(['com', 'org'])}",
            "product": rng.choice(_PHRASES["products"]),
            "address": address.lower() if self._chance(0.25) else address,
            "phone": re.sub("#", lambda _: str(rng.randrange(10)), shape),
            "day": str(dates.resolve(phrase, self._today, past=False)),
            "amount": amount,
        }
        money = rng.choice(["${}", "${}", "{} dollars", "{} bucks", "{}"])
        spoken = {"day": phrase, "amount": money.format(amount), "price": money.format(rng.randint(20, 200))}
        return {key: str(value) for key, value in meant.items()} | spoken, meant

    def _pick(self, templates: list[str]) -> str:
        text = re.sub(r"\(([^()]*\|[^()]*)\)", lambda m: self._rng.choice(m[1].split("|")), self._rng.choice(templates))
        return re.sub(r"\[([^][]*)\]", lambda m: self._rng.choice(m[1].split("|")) if self._chance(0.6) else "", text)

    def _user(self, template: str) -> None:
        """As people type: with slips, and often without capitals. Values are left intact."""
        text = re.sub(r"(?<![{\w])[A-Za-z]{4,}\b", lambda m: self._slip(m[0]) if self._chance(0.05) else m[0], template)
        text = text.lower() if self._chance(0.4) else text[0].upper() + text[1:]
        self._messages.append({"role": "user", "content": text.format_map(self._said)})

    def _slip(self, word: str) -> str:
        at = self._rng.randrange(1, len(word) - 1)
        return (
            word[:at]
            + self._rng.choice([word[at + 1] + word[at], word[at + 1], word[at] * 2 + word[at + 1]])
            + word[at + 2 :]
        )

    def _agent(self, text: str) -> None:
        self._messages.append({"role": "assistant", "content": text})

    def _chance(self, probability: float) -> bool:
        return self._rng.random() < probability
