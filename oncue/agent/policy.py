"""The trained policy: one forward pass says which actions stand, and only those have their arguments written."""

import asyncio
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from prometheus_client import Counter

from oncue.agent.arguments import Filled, fill, form
from oncue.agent.engine import Engine, Reading
from oncue.agent.prompt import Prompt, Renderer
from oncue.agent.readout import Readout
from oncue.agent.timing import Calibration, Chances, Open, withdrawal
from oncue.core.events import Decided, Dismissed, Proposed
from oncue.core.facts import Fact, Result, call_key
from oncue.core.graph import Graph
from oncue.tools.catalog import Catalog

CUT_VALUES = Counter("oncue_cut_values", "Argument values dropped because they could not be finished.")
_NEGLIGIBLE = 0.001

Change = Proposed | Dismissed


class Policy:
    def __init__(
        self,
        version: str,
        renderer: Renderer,
        readout: Readout,
        calibration: Calibration,
        engine: Engine,
        catalog: Catalog,
    ) -> None:
        self.version, self.engine = version, engine
        self._renderer, self._readout, self._calibration, self._catalog = renderer, readout, calibration, catalog
        self._prompts: WeakKeyDictionary[Graph, Prompt] = WeakKeyDictionary()
        self._deciding = 0

    @property
    def untrained(self) -> list[str]:
        """Tools that were added to the catalog, or changed, after training."""
        trained = self._renderer.format.tools
        return [n for n, t in self._catalog.items() if n not in trained or t.input_schema != trained[n].input_schema]

    async def decide(self, graph: Graph) -> tuple[list[Change], Decided]:
        self._deciding += 1
        try:
            return await self._decide(graph)
        finally:
            self._deciding -= 1

    async def retire(self) -> None:
        """Stop the engine, once the decisions in hand are made."""
        while self._deciding:  # noqa: ASYNC110 - rare, and in no hurry
            await asyncio.sleep(0.05)
        await asyncio.to_thread(self.engine.close)

    async def _decide(self, graph: Graph) -> tuple[list[Change], Decided]:
        if not graph.facts:
            return [], Decided(policy=self.version)
        prompt = self._prompts.get(graph) or self._prompts.setdefault(graph, Prompt(self._renderer))
        withdraw = await self._earlier_withdrawal(graph, prompt)
        await _catch_up(prompt, graph.facts)

        # Standing arguments are checked in the pass that decides: most have not changed, and one pass confirms that.
        news = graph.undecided is not None or isinstance(graph.facts[-1], Result)
        checked = [tool for tool in graph.open if news and self._knows(tool)]
        reading, filled = await self._read(graph, prompt, checked)
        scores = self._readout(reading.logits)
        if graph.undecided == len(graph.facts) - 1:
            withdraw = withdrawal(scores)
        rows = zip(self._renderer.format.tools, self._calibration.chances(scores).tolist(), strict=True)
        chances = {tool: Chances(*row) for tool, row in rows if sum(row) >= _NEGLIGIBLE and self._knows(tool)}

        statuses = {tool: status for tool in chances if (status := self._status(graph, tool, chances[tool], withdraw))}
        settled = {tool for tool, action in graph.open.items() if action.status == statuses.get(tool)}
        if unwritten := [tool for tool in statuses if tool not in filled and tool not in settled]:
            filled |= (await self._read(graph, prompt, unwritten, reading))[1]

        likeliest_first = sorted(statuses, key=lambda tool: -chances[tool].now)
        standing = {
            t: statuses[t] for t in likeliest_first if not (t in filled and self._is_spent(graph, t, filled[t]))
        }
        changes = _changes(graph, standing, filled, withdrawn=withdraw >= self._calibration.withdraw)
        logged = {tool: (round(c.now, 4), round(c.soon, 4), round(c.coming, 4)) for tool, c in chances.items()}
        return changes, Decided(policy=self.version, probabilities=logged, withdraw=round(withdraw, 4), propensity=1)

    def _knows(self, tool: str) -> bool:
        return tool in self._catalog and tool in self._renderer.slots

    async def _earlier_withdrawal(self, graph: Graph, prompt: Prompt) -> float:
        """A call-off is read at the user's own probe, even when more messages came in the same request."""
        if not graph.open or graph.undecided is None or not len(prompt) <= graph.undecided < len(graph.facts) - 1:
            return 0.0
        await _catch_up(prompt, graph.facts[: graph.undecided + 1])
        return withdrawal(self._readout((await self.engine.read(graph.id, prompt.tokens)).logits))

    async def _read(
        self, graph: Graph, prompt: Prompt, tools: Sequence[str], reading: Reading | None = None
    ) -> tuple[Reading, dict[str, Filled]]:
        forms = {tool: form(tool, prompt, graph) for tool in tools if self._renderer.slots[tool]}
        if forms or not reading:
            reading = await self.engine.read(graph.id, prompt.tokens, list(forms.values()))
        values = dict(zip(forms, reading.values, strict=False))
        filled = {tool: fill(self._catalog[tool], values.get(tool, []), prompt) for tool in tools}
        CUT_VALUES.inc(sum(call.cut for call in filled.values()))
        return reading, filled

    def _status(self, graph: Graph, tool: str, chances: Chances, withdraw: float) -> Open | None:
        standing, called_off = graph.open.get(tool), withdraw >= self._calibration.withdraw
        if tool in graph.called_off:
            return None
        # "Never mind that, do this instead" calls one tool off and leaves another due.
        if standing is None:
            status = self._calibration.status(tool, chances, None, 0)
            return None if called_off and status != "ready" else status
        if called_off and withdraw > chances.now + chances.soon:
            return None
        current: Open = "ready" if standing.status == "ready" else "pending"
        return self._calibration.status(tool, chances, current, graph.spoken - graph.since[standing.id])

    def _is_spent(self, graph: Graph, tool: str, call: Filled) -> bool:
        """No nagging: a call that a person refused, or a write that was made, is not proposed again."""
        key = call_key(tool, call.arguments)
        return key in graph.refused or (key in graph.made and not self._catalog[tool].read_only)


async def _catch_up(prompt: Prompt, facts: Sequence[Fact]) -> None:
    for index in range(len(prompt), len(facts)):
        prompt.append(facts[index])
        if index % 32 == 31:  # a long conversation read from disk must not hold up the others
            await asyncio.sleep(0)


def _changes(graph: Graph, standing: dict[str, Open], filled: dict[str, Filled], *, withdrawn: bool) -> list[Change]:
    """The events that leave exactly these actions open."""
    gone = (action for tool, action in graph.open.items() if tool not in standing)
    changes: list[Change] = [Dismissed(action=a.id, reason="withdrawn" if withdrawn else "stale") for a in gone]
    for tool, status in standing.items():
        if call := filled.get(tool):
            old, shown = graph.open.get(tool), "pending" if call.missing else status
            if old and (old.status, old.arguments, old.missing) == (shown, call.arguments, call.missing):
                continue
            proposal = Proposed(
                action=old.id if old else f"a{graph.length + len(changes)}",
                tool=tool,
                ready=status == "ready",
                arguments=call.arguments,
                missing=call.missing,
                sources=call.sources,
            )
            changes.append(proposal)
    return changes
