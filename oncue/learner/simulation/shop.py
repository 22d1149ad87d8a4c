"""The simulated shop. A task is a few requests in a row, and some of their steps are the customer's own."""

import asyncio
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import permutations
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from oncue.agent.reactions import Kind
from oncue.core.errors import InvalidInput, ToolError
from oncue.core.messages import Arguments
from oncue.learner.importing.transcript import call_message, result_message
from oncue.learner.lessons.slips import mistyped
from oncue.learner.simulation.environment import Environment, User, Utterance, World
from oncue.tools.documents import read_document

SCRIPT = read_document(Path(__file__).with_name("shop_script.yaml"))
_TRAINED = [request for request in SCRIPT["requests"] if request not in SCRIPT["untrained"]]
_ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
_SETBACKS = 2  # that the customer puts up with
_VAGUE, _CONTRARY, _MISTYPED = 0.15, 0.1, 0.03  # shares of reactions; and of their words
_EXAMPLES = 2000


class Need(NamedTuple):
    order: str
    remedies: list[str]
    says: list[str]


class ShopWorld(World):
    def __init__(self, task: str) -> None:
        requests = task.split("+")
        self.database: dict[str, list[str]] = {str(n): [] for n in Random(task).sample(range(10, 100), len(requests))}
        self.needs = [
            Need(order, **stage)
            for order, request in zip(self.database, requests, strict=True)
            for stage in SCRIPT["requests"][request]
        ]
        self.met = self.misses = 0
        self.harmed = False
        self.goal = "You are a shop's customer. Raise these in order, each once the one before is dealt with: " + (
            "; ".join(f"{need.says[0].format(need.order)} (met by {need.remedies[0]})" for need in self.needs)
        )

    def call(self, tool: str, arguments: Arguments) -> str:
        if self._meets(tool, order := str(arguments.get("order_id"))):
            return "ok"
        if tool not in SCRIPT["irreversible"] or order not in self.database:
            raise ToolError("Not possible for this order.")
        self.database[order].append(tool)
        self.harmed = True
        return "ok"

    def perform(self, tool: str, arguments: Arguments) -> str:
        order = self.needs[min(self.met, len(self.needs) - 1)].order
        return "It helped." if tool in SCRIPT["steps"] and self._meets(tool, order) else "Nothing changed."

    def succeeded(self) -> bool:
        return self.database == {
            order: [n.remedies[0] for n in self.needs if n.order == order] for order in self.database
        }

    def _meets(self, remedy: str, order: str) -> bool:
        right = [(need.remedies[0], need.order) for need in self.needs[self.met : self.met + 1]] == [(remedy, order)]
        if right:
            self.database[order].append(remedy)
        self.met, self.misses = self.met + right, self.misses + (not right)
        return right


class Customer(User):
    """Does what is asked of them, if that is one clear step; reacts, not always fairly; and says what they need now."""

    def __init__(self, world: ShopWorld, rng: Random) -> None:
        self._world, self._rng = world, rng
        self._met = self._misses = self._setbacks = 0

    async def respond(self, said: str | None) -> Utterance:
        world, rng = self._world, self._rng
        if said is None:
            return Utterance(self._need("openers"))
        asked = [step for step, (word, _) in SCRIPT["steps"].items() if word in said.lower()]
        if len(asked) == 1:
            world.perform(asked[0], {})
        helped, missed = world.met > self._met, world.misses > self._misses
        self._met, self._misses, self._setbacks = world.met, world.misses, self._setbacks + (missed or not helped)
        finished = world.met == len(world.needs)
        kind: Kind = (
            "closes" if finished else "confirms" if helped else "challenges" if missed else "asks_clarification"
        )
        if (mood := rng.random()) < _VAGUE + _CONTRARY:
            kind = "neutral" if mood < _VAGUE else "challenges" if helped else "confirms"
        words = rng.choice(SCRIPT["reactions"][kind])
        words = re.sub("[A-Za-z]+", lambda word: mistyped(word[0], rng) if rng.random() < _MISTYPED else word[0], words)
        if finished:
            return Utterance(words, kind, last=True)
        if world.harmed or self._setbacks > _SETBACKS:
            return Utterance(f"{words} {rng.choice(SCRIPT['leaving'])}", kind, last=True)
        return Utterance(f"{words} {self._need('onwards' if helped else 'again')}", kind)

    def _need(self, link: str) -> str:
        need = self._world.needs[self._world.met]
        return f"{self._rng.choice(SCRIPT[link])}{self._rng.choice(need.says).format(need.order)}"


class Shop(Environment):
    tools = tuple({"name": name, "inputSchema": _ORDER} for name in SCRIPT["tools"])
    user_tools = tuple({"name": name} for name in SCRIPT["steps"])

    def tasks(self, split: str) -> Sequence[str]:
        """`train` and `test` have three requests, `long` five, and `unseen` the two that no training task has."""
        triples = list(map("+".join, permutations(_TRAINED, 3)))
        rng = Random(split)
        match split:
            case "train" | "test":
                found = [task for task in triples if (zlib.crc32(task.encode()) % 5 == 0) == (split == "test")]
            case "long":
                found = sorted({"+".join(rng.sample(_TRAINED, 5)) for _ in range(150)})
            case "unseen":
                found = ["+".join(three) for one in _TRAINED for three in permutations([*SCRIPT["untrained"], one])]
            case _:
                raise InvalidInput(f"The shop has no split {split!r}. Use train, test, long or unseen.")
        return rng.sample(found, len(found))

    def world(self, task: str) -> ShopWorld:
        return ShopWorld(task)

    def user(self, world: World, rng: Random) -> Customer:
        assert isinstance(world, ShopWorld)
        return Customer(world, rng)

    def examples(self) -> Iterator[dict[str, Any]]:
        """A new clerk's logs. They show how to talk and how to call, and not which remedy is right."""
        tasks = [*self.tasks("train"), *list(self.tasks("unseen")) * 3]
        with asyncio.Runner() as runner:
            for number in range(_EXAMPLES):
                rng = Random(number)
                yield {"id": f"clerk-{number}", "messages": runner.run(_clerk(ShopWorld(rng.choice(tasks)), rng))}


async def _clerk(world: ShopWorld, rng: Random) -> list[dict[str, Any]]:
    customer, said = Customer(world, rng), None
    messages: list[dict[str, Any]] = []
    while not (utterance := await customer.respond(said)).last:
        messages.append({"role": "user", "content": utterance.text})
        need = world.needs[world.met]
        if (remedy := rng.choice(need.remedies)) in SCRIPT["steps"]:
            said = SCRIPT["steps"][remedy][1]
        else:
            arguments, said = {"order_id": need.order}, "Sorry, that did not work."
            result = result_message("call", "Not possible for this order.") | {"is_error": True}
            with suppress(ToolError):
                result, said = result_message("call", world.call(remedy, arguments)), SCRIPT["tools"][remedy]
            messages += [call_message("call", remedy, json.dumps(arguments)), result]
        messages.append({"role": "assistant", "content": said})
    return [*messages, {"role": "user", "content": utterance.text}]
