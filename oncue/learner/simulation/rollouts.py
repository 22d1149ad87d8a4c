"""Running tasks through the real turn code, in agent mode, many at once."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import comb
from random import Random
from statistics import fmean
from typing import Any

from oncue.agent.prompted import CUT, MALFORMED
from oncue.core.access import ADMIN
from oncue.core.errors import InvalidInput, Unavailable
from oncue.core.facts import Fact
from oncue.core.messages import Arguments, Message
from oncue.core.settings import ServeSettings, Settings
from oncue.learner.judging.judge import BadAnswer, Judge
from oncue.learner.scoring.replay import as_log
from oncue.learner.simulation.environment import Environment, User, Utterance, World
from oncue.learner.simulation.llm_user import LlmUser
from oncue.learner.simulation.shop import Shop
from oncue.learner.simulation.tau2 import Tau2
from oncue.learner.workers import each
from oncue.runtime.agent_mode import AgentMode
from oncue.runtime.assembly import agent_mode
from oncue.runtime.deciding import Decider
from oncue.runtime.journal import Scratch
from oncue.runtime.offline import serving_alone
from oncue.runtime.serving import Serving
from oncue.runtime.turns import Conversations, Turn
from oncue.storage.project import Project
from oncue.tools.catalog import parse_tool
from oncue.tools.functions import load_module
from oncue.tools.listing import Offer
from oncue.tools.toolbox import Toolbox

_AT_ONCE = 64
_PATIENT = ServeSettings(decision_seconds=3600, wait_seconds=3600, exploration=0)


@dataclass
class Run:
    task: str
    seed: str
    utterances: list[Utterance] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)  # each is answered by the utterance after it
    facts: Sequence[Fact] = ()
    success: bool | None = None  # None if the simulated user broke down

    def transcript(self) -> dict[str, Any]:
        """With no private strategy, so that it is safe to import."""
        messages = [event.message.model_dump(exclude_none=True) for event in as_log(self.facts)]
        last = [{"role": "user", "content": one.text} for one in self.utterances[len(self.replies) :]]
        outcome = None if self.success is None else float(self.success)
        return {"id": self.seed[-200:], "group": self.task[:200], "outcome": outcome, "messages": messages + last}


class Simulator:
    def __init__(self, project: Project) -> None:
        if not project.settings.simulation:
            raise InvalidInput("Name an environment, under `simulation` in the settings or with --environment.")
        self._settings, self._simulation = project.settings, project.settings.simulation
        self.environment = _open(self._simulation.environment, project)
        self._tools = list(map(parse_tool, self.environment.tools))

    def tasks(self, split: str) -> Sequence[str]:
        if not (tasks := self.environment.tasks(split)):
            raise InvalidInput(f"The environment has no task in the split {split!r}.")
        return tasks

    async def play(
        self, runs: Sequence[Run], servings: Sequence[Serving], advance: Callable[[int], None] = lambda _: None
    ) -> None:
        """Fill the runs in, each with its own policy or all with the same."""
        judge = Judge(self._settings.judge, "The LLM user") if self._simulation.user == "judge" else None

        async def work(pair: tuple[Run, Serving]) -> None:
            run, serving = pair
            world = self.environment.world(run.task)
            user = LlmUser(judge, self.environment, world) if judge else self.environment.user(world, Random(run.seed))
            await self._converse(run, world, user, self._agent(world, serving, self._settings))

        await each(work, zip(runs, servings, strict=True), _AT_ONCE, advance)

    def _agent(self, world: World, serving: Serving, settings: Settings) -> AgentMode:
        async def invoke(tool: str, arguments: Arguments, _: str) -> str:
            return world.call(tool, arguments)

        offers = [Offer(tool, partial(invoke, tool.name), tool.read_only) for tool in self._tools]
        toolbox = Toolbox.unattended(offers, settings.serve.result_characters)
        return agent_mode(Conversations(Scratch(), Decider(serving, toolbox, None, _PATIENT, False)), settings)

    async def _converse(self, run: Run, world: World, user: User, agent: AgentMode) -> None:
        """Only an utterance's text goes to the agent."""
        history, ledger = list[Message](), agent.conversations.ledger
        try:
            run.utterances.append(await user.respond(None))
            while not run.utterances[-1].last and len(run.replies) < self._simulation.turns:
                history.append(Message(role="user", content=run.utterances[-1].text))
                reply = await agent.listen(ADMIN, run.seed, Turn(messages=history), ())
                run.replies.append("".join([piece async for piece in agent.speak(reply)]))
                history.append(Message(role="assistant", content=run.replies[-1]))
                graph = await ledger.current(run.seed)
                if graph.no_decision and agent.conversations.decider.serving.policy:
                    raise Unavailable(graph.no_decision)
                if graph.no_decision not in (None, CUT, MALFORMED):  # an outage says nothing of the prompted policy
                    raise BadAnswer(graph.no_decision)
                run.facts = graph.facts
                run.utterances.append(await user.respond(run.replies[-1]))
            run.success = world.succeeded()
        except BadAnswer:
            run.success = None
        finally:
            await ledger.drop(run.seed)


def simulate(
    project: Project,
    policy: str,
    split: str,
    runs: int,
    limit: int | None = None,
    seed: int = 0,
    advance: Callable[[float], None] = lambda _: None,
) -> list[list[Run]]:
    """By task. A policy decides as it would in a server, and every policy meets users with the same seeds."""
    simulator = Simulator(project)
    groups = [[Run(task, f"{seed} {task} {n}") for n in range(runs)] for task in simulator.tasks(split)[:limit]]
    flat = [run for group in groups for run in group]

    async def play() -> None:
        async with serving_alone(project, policy) as serving:
            await simulator.play(flat, [serving] * len(flat), lambda done: advance(done / len(flat)))

    asyncio.run(play())
    return groups


def scored(groups: Sequence[Sequence[Run]]) -> list[list[bool]]:
    """By task, the success of each run that no outage cut short."""
    return [[run.success for run in group if run.success is not None] for group in groups]


def figures(groups: Sequence[Sequence[Run]]) -> dict[str, Any]:
    """pass^k is the chance that k runs of a task all succeed, so pass^1 is pass@1."""
    judged = scored(groups)

    def all_pass(k: int) -> float | None:
        chances = [comb(sum(group), k) / comb(len(group), k) for group in judged if len(group) >= k]
        return round(fmean(chances), 4) if chances else None

    runs = [run for group in groups for run in group]
    return {
        "tasks": len(groups),
        "runs": len(runs),
        "failed_runs": sum(run.success is None for run in runs),
        "pass@1": all_pass(1),
        **{f"pass^{k}": all_pass(k) for k in range(2, len(groups[0]) + 1)},
        "turns": round(fmean(len(run.replies) for run in runs), 2),
    }


def _open(name: str, project: Project) -> Environment:
    module, _, attribute = name.rpartition(":")
    if name == "shop":
        return Shop()
    if module == "tau2":
        return Tau2(attribute)
    build = getattr(load_module(module, project.home), attribute, None) if module else None
    if not callable(build) or not isinstance(environment := build(), Environment):
        raise InvalidInput(f"There is no environment {name!r}. Use shop, tau2:DOMAIN or FILE.py:CLASS.")
    return environment
