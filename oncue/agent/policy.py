"""The trained policy: one forward pass says which actions stand, and only those have their arguments written."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from oncue.agent.arguments import earlier_arguments, fill, form, keep_given
from oncue.agent.clues import RECENT
from oncue.agent.decision import CUT_VALUES, Candidate, Decision
from oncue.agent.engine import ANY_LINE, Engine, Field, Form, Reading
from oncue.agent.exploration import Exploration
from oncue.agent.grounding import is_traceable
from oncue.agent.prompt import Prompt, Renderer
from oncue.agent.readout import Floats, Readout
from oncue.agent.timing import Calibration, Chances, Open, margins, withdrawal
from oncue.core.events import CALLED_OFF, Decided
from oncue.core.facts import Fact, Result
from oncue.core.graph import Graph
from oncue.tools.catalog import Catalog

if TYPE_CHECKING:
    from oncue.agent.phrases import Phrases

_NEGLIGIBLE = 0.001
_EARLIER_MESSAGES = 16
_REPLY_WORDS = 12
_STINT_SECONDS = 0.01


class Policy:
    def __init__(
        self,
        version: str,
        renderer: Renderer,
        readout: Readout,
        calibration: Calibration,
        engine: Engine,
        phrases: "Phrases | None" = None,
    ) -> None:
        self.version, self.engine, self._phrases = version, engine, phrases
        self._renderer, self._readout, self.calibration = renderer, readout, calibration
        self._prompts: WeakKeyDictionary[Graph, Prompt] = WeakKeyDictionary()
        self._deciding = 0

    def knows(self, tool: str) -> bool:
        return tool in self._renderer.slots and tool not in self.calibration.untaught

    def unseen(self, catalog: Catalog) -> list[str]:
        """Tools that were added to the catalog, or changed, after training."""
        trained = self._renderer.format.tools
        return [n for n, t in catalog.items() if n not in trained or t.input_schema != trained[n].input_schema]

    async def decide(self, graph: Graph, tools: Catalog, exploration: Exploration | None = None) -> Decision:
        with self._busy():
            return await self._decide(graph, tools, exploration)

    async def reply(self, graph: Graph) -> str | None:
        """None if it was not trained to reply, or what it wrote is cut or has a number that nobody gave."""
        renderer = self._renderer
        if renderer.format.replies is None:
            return None
        with self._busy():
            prompt, line = await self._prompt(graph), Field([], ANY_LINE, renderer.usual_replies, _REPLY_WORDS)
            ((tokens,),) = (await self._ask(graph, prompt, [Form(renderer.reply_header, [line])])).values
        text = renderer.decode(tokens or []).strip()
        return text if text and is_traceable(text, prompt.evidence) else None

    def forget(self, conversation: str) -> None:
        self.engine.forget(conversation)

    async def retire(self) -> None:
        """Stop the engine, once the decisions in hand are made."""
        while self._deciding:  # noqa: ASYNC110 - rare, and in no hurry
            await asyncio.sleep(0.05)
        await asyncio.to_thread(self.engine.close)

    @contextmanager
    def _busy(self) -> Iterator[None]:
        self._deciding += 1
        try:
            yield
        finally:
            self._deciding -= 1

    async def _prompt(self, graph: Graph) -> Prompt:
        prompt = self._prompts.get(graph)
        if prompt is None or not prompt.evidence.leads_to(graph.facts):
            prompt = self._prompts[graph] = Prompt(self._renderer)
        await _catch_up(prompt, graph.facts)
        return prompt

    async def _ask(self, graph: Graph, prompt: Prompt, forms: Sequence[Form]) -> Reading:
        return await self.engine.read(graph.id, prompt.tokens, forms)

    async def _decide(self, graph: Graph, tools: Catalog, exploration: Exploration | None) -> Decision:
        if not graph.facts:
            return Decision(Decided(policy=self.version))
        prompt = await self._prompt(graph)
        phrases, notes = self._phrases, list(prompt.clues.notes)
        opinion = asyncio.get_running_loop().run_in_executor(None, phrases, notes) if phrases else None
        withdraw = await self._earlier_withdrawal(graph, prompt)

        # Standing arguments are checked in the pass that decides: most have not changed, and one pass confirms that.
        news = graph.undecided or isinstance(graph.facts[-1], Result)
        checked = [tool for tool in graph.open if news and tool in tools and tool in self._renderer.slots]
        reading, filled = await self._read(graph, prompt, checked)
        for tool in checked:
            keep_given(filled[tool], graph.open[tool], graph)
        scores = self._readout(reading.logits)
        if len(graph.facts) - 1 in graph.undecided[-1:]:
            withdraw = max(withdraw, withdrawal(scores))
        second = self._as_far_as_taught(await opinion, scores, graph, withdraw) if opinion else 0
        rows = zip(self._renderer.format.tools, self.calibration.chances(scores, second).tolist(), strict=True)
        chances = {tool: Chances(*row) for tool, row in rows if sum(row) >= _NEGLIGIBLE and tool in tools}

        statuses, explored, propensity = self._statuses(graph, chances, withdraw), dict[str, float](), 1.0
        if exploration and withdraw < CALLED_OFF:
            close = [t for t in chances if statuses.get(t) != "ready" and self.calibration.is_close(t, chances[t])]
            explored, propensity = exploration.draw(graph, close)
            statuses |= dict.fromkeys(explored, "ready")
        settled = {tool for tool, action in graph.open.items() if action.status == statuses.get(tool)}
        if unwritten := [tool for tool in statuses if tool not in filled and tool not in settled]:
            filled |= (await self._read(graph, prompt, unwritten, reading))[1]

        candidates = {}
        for tool in sorted(statuses, key=lambda tool: -chances[tool].now):
            candidates[tool] = filled.get(tool) or Candidate.carry(graph.open[tool])
            candidates[tool].ready = statuses[tool] == "ready"
        logged = {tool: (round(c.now, 4), round(c.soon, 4), round(c.coming, 4)) for tool, c in chances.items()}
        record = Decided(
            policy=self.version,
            probabilities=logged,
            withdraw=round(withdraw, 4),
            propensity=propensity,
            explored=explored,
        )
        return Decision(record, candidates, withdrawn=withdraw >= CALLED_OFF)

    def _as_far_as_taught(self, second: Floats, scores: Floats, graph: Graph, withdraw: float) -> Floats:
        """The second opinion has learned nothing of call-offs and refusals, so after one the model speaks for it."""
        lately = graph.last_call_off is not None and graph.spoken - graph.last_call_off < RECENT
        called_off, refused = lately or withdraw >= CALLED_OFF, {tool for tool, _ in graph.refused}
        untaught = [[called_off or tool in refused] for tool in self._renderer.format.tools]
        return np.where(untaught, margins(scores), second)

    async def _earlier_withdrawal(self, graph: Graph, prompt: Prompt) -> float:
        """A call-off is read at the user's own probe, even when more messages came before a decision."""
        highest = 0.0
        for index in graph.undecided[-_EARLIER_MESSAGES:] if graph.open else []:
            if index < len(graph.facts) - 1:
                reading = await self.engine.read(graph.id, prompt.through(index))
                highest = max(highest, withdrawal(self._readout(reading.logits)))
        return highest

    async def _read(
        self, graph: Graph, prompt: Prompt, tools: Sequence[str], reading: Reading | None = None
    ) -> tuple[Reading, dict[str, Candidate]]:
        renderer, evidence = self._renderer, prompt.evidence
        likely = {tool: earlier_arguments(tool, renderer, graph) for tool in tools if renderer.slots[tool]}
        forms = {tool: form(tool, renderer, evidence, arguments) for tool, arguments in likely.items()}
        if forms or not reading:
            reading = await self._ask(graph, prompt, list(forms.values()))
        values = dict(zip(forms, reading.values, strict=False))
        filled = {tool: fill(tool, values.get(tool, []), renderer, evidence) for tool in tools}
        CUT_VALUES.inc(sum(written.count(None) for written in values.values()))
        return reading, filled

    def _statuses(self, graph: Graph, chances: dict[str, Chances], withdraw: float) -> dict[str, Open]:
        found = {tool: status for tool in chances if (status := self._status(graph, tool, chances[tool], withdraw))}
        if self.calibration.one_at_a_time:
            ready = sorted((tool for tool in found if found[tool] == "ready"), key=lambda tool: -chances[tool].now)
            found.update(dict.fromkeys(ready[1:], "pending"))
        return found

    def _status(self, graph: Graph, tool: str, chances: Chances, withdraw: float) -> Open | None:
        standing, called_off = graph.open.get(tool), withdraw >= CALLED_OFF
        if tool in graph.called_off:
            return None
        # "Never mind that, do this instead" calls one tool off and leaves another due.
        if standing is None:
            status = self.calibration.status(tool, chances, None, 0)
            return None if called_off and status != "ready" else status
        if called_off and withdraw > chances.now + chances.soon:
            return None
        current: Open = "ready" if standing.status == "ready" else "pending"
        return self.calibration.status(tool, chances, current, graph.spoken - graph.since[standing.id])


async def _catch_up(prompt: Prompt, facts: Sequence[Fact]) -> None:
    since = time.perf_counter()
    for index in range(len(prompt), len(facts)):
        prompt.append(facts[index])
        if time.perf_counter() - since > _STINT_SECONDS:  # a long conversation must not hold up the others
            await asyncio.sleep(0)
            since = time.perf_counter()
