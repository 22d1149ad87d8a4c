"""It needs τ²-bench, from its repository, on Python 3.12."""

import asyncio

import pytest

from oncue.agent.decision import Candidate, Decision
from oncue.core.events import Decided, Source
from oncue.core.facts import Call
from oncue.core.settings import SimulationSettings
from oncue.learner.simulation import User, Utterance, rollouts
from oncue.runtime.serving import Serving

pytest.importorskip("tau2.registry", reason="τ²-bench is not installed")


class Scripted(User):
    """Asks, does the user's own steps of the task, and leaves."""

    def __init__(self, world, _):
        self.world = world

    async def respond(self, said):
        for action in self.world.task.evaluation_criteria.actions or [] if said else []:
            if action.requestor == "user":
                self.world.perform(action.name, action.arguments)
        return Utterance("Thanks" if said else self.world.goal, last=bool(said))


class Clerk:
    version = "clerk"

    def __init__(self, calls):
        self.calls = calls

    async def decide(self, graph, tools, exploration):
        decision = Decision(Decided(policy=self.version))
        for call in self.calls[sum(isinstance(fact, Call) for fact in graph.facts) :][:1]:
            decision.candidates[call.name] = Candidate(
                True, call.arguments, [], dict.fromkeys(call.arguments, Source(kind="model"))
            )
        return decision

    def forget(self, conversation):
        pass


def test_on_the_mock_domain_the_right_calls_pass_and_none_fail(project):
    project.settings.simulation = SimulationSettings(environment="tau2:mock")
    simulator = rollouts.Simulator(project)
    environment, tasks = simulator.environment, simulator.tasks("base")
    environment.user = Scripted
    right = {
        task: [a for a in environment.world(task).task.evaluation_criteria.actions or [] if a.requestor == "assistant"]
        for task in tasks
    }
    writing = [task for task in tasks if any("task" in action.name for action in right[task])]
    assert "update_task_with_user_tools" in writing and len(writing) >= 5

    def play(calls):
        runs = [rollouts.Run(task, task) for task in writing]
        asyncio.run(simulator.play(runs, [Serving(Clerk(calls(task))) for task in writing]))
        return {run.success for run in runs}

    assert (play(right.get), play(lambda _: [])) == ({True}, {False})
