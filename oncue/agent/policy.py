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
from oncue.core.graph import Action, Graph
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

        called_off = withdraw >= self._calibration.withdraw
        statuses = {tool: self._status(graph, tool, chances[tool], called_off) for tool in chances}
        changing = [
            t for t, status in statuses.items() if status and (t not in graph.open or graph.open[t].status != status)
        ]
        if unwritten := [tool for tool in changing if tool not in filled]:
            filled |= (await self._read(graph, prompt, unwritten, reading))[1]

        changes: list[Change] = []
        for tool in sorted({*graph.open, *statuses}, key=lambda t: (-sum(chances.get(t, (0,))[:2]), t)):
            status, standing = statuses.get(tool), graph.open.get(tool)
            if status and tool in filled and self._is_spent(graph, tool, filled[tool]):
                status = None
            if standing and not status:
                changes.append(Dismissed(action=standing.id, reason="withdrawn" if called_off else "stale"))
            elif status and tool in filled and _differs(standing, status, filled[tool]):
                action = standing.id if standing else f"a{graph.length + len(changes)}"
                changes.append(_proposal(action, tool, status, filled[tool]))
        rounded = {tool: Chances(*(round(chance, 4) for chance in row)) for tool, row in chances.items()}
        return changes, Decided(
            policy=self.version, probabilities=dict(rounded), withdraw=round(withdraw, 4), propensity=1
        )

    def _knows(self, tool: str) -> bool:
        return tool in self._catalog and tool in self._renderer.slots

    async def _earlier_withdrawal(self, graph: Graph, prompt: Prompt) -> float:
        """A call-off is read at the user's own probe, even when more messages came in the same request."""
        if not graph.open or graph.undecided is None or not len(prompt) <= graph.undecided < len(graph.facts) - 1:
            return 0.0
        await _catch_up(prompt, graph.facts[: graph.undecided + 1])
        return withdrawal(self._readout((await self.engine.read(graph.id, prompt.tokens)).logits))

    async def _read(
        self, graph: Graph, prompt: Prompt, tools: Sequence[str], earlier: Reading | None = None
    ) -> tuple[Reading, dict[str, Filled]]:
        forms = {tool: form(tool, prompt, graph) for tool in tools if self._renderer.slots[tool]}
        reading = (
            earlier if earlier and not forms else await self.engine.read(graph.id, prompt.tokens, [*forms.values()])
        )
        values = dict(zip(forms, reading.values, strict=False))
        filled = {tool: fill(self._catalog[tool], values.get(tool, []), prompt) for tool in tools}
        CUT_VALUES.inc(sum(call.cut for call in filled.values()))
        return reading, filled

    def _status(self, graph: Graph, tool: str, chances: Chances, called_off: bool) -> Open | None:
        standing = graph.open.get(tool)
        # "Never mind that, do this instead" calls one tool off and leaves the other due.
        if tool in graph.called_off or (called_off and not self._calibration.is_due(tool, chances)):
            return None
        if standing is None:
            return self._calibration.status(tool, chances, None, 0)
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


def _differs(standing: Action | None, status: Open, call: Filled) -> bool:
    shown = "pending" if call.missing else status
    return not standing or (standing.status, standing.arguments, standing.missing) != (
        shown,
        call.arguments,
        call.missing,
    )


def _proposal(action: str, tool: str, status: Open, call: Filled) -> Proposed:
    ready = status == "ready"
    return Proposed(
        action=action, tool=tool, ready=ready, arguments=call.arguments, missing=call.missing, sources=call.sources
    )
