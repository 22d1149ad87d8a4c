"""It needs τ²-bench, from its repository, on Python 3.12."""

import asyncio

import pytest

from oncue.agent.decision import Candidate, Decision
from oncue.core.events import Decided, Source
from oncue.core.facts import Call
from oncue.core.settings import SimulationSettings
from oncue.learner.simulation import User, Utterance, rollouts
from oncue.runtime.serving import Serving
from oncue.storage.project import Project

pytest.importorskip("tau2.registry", reason="τ²-bench is not installed")


class Scripted(User):
    def __init__(self, world, _):
        self.world = world

    async def respond(self, said):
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


def test_on_the_mock_domain_the_right_calls_pass_and_none_fail(tmp_path):
    project = Project.create(tmp_path / "oncue.yaml", [])
    project.settings.simulation = SimulationSettings(environment="tau2:mock")
    simulator = rollouts.Simulator(project)
    environment, tasks = simulator.environment, simulator.tasks("base")
    environment.user = Scripted
    right = {
        task: [a for a in environment.world(task).task.evaluation_criteria.actions or [] if a.requestor == "assistant"]
        for task in tasks
    }
    writing = [task for task in tasks if any("task" in action.name for action in right[task])]
    writing.remove(torn := "update_task_with_user_tools")  # its assertion and its database contradict each other
    world = environment.world(torn)
    assert len(writing) >= 4 and "notif_1" in world.perform("check_notifications", {})

    def play(calls):
        runs = [rollouts.Run(task, task) for task in writing]
        asyncio.run(simulator.play(runs, [Serving(Clerk(calls(task))) for task in writing]))
        return {run.success for run in runs}

    assert (play(right.get), play(lambda _: [])) == ({True}, {False})
