"""A user played by the judge's model, for any environment."""

import json
from typing import Any

from pydantic import BaseModel

from oncue.agent.reactions import Kind
from oncue.core.errors import ToolError
from oncue.core.messages import JsonObject
from oncue.learner.judging.judge import Judge
from oncue.learner.judging.judged_reactions import KINDS
from oncue.learner.simulation.environment import Environment, User, Utterance, World

_MOST_STEPS = 8
_INSTRUCTIONS = f"""You play a customer who is writing to a support agent. Say only what the customer would say,
a little at a time, and never name the remedy yourself. If the agent has asked for something that one of your own tools
does, give that tool as `step`: you will be shown its result, and asked again. Otherwise give `step` as null, and your
`utterance`. Set `last` when all is dealt with, or you give up. `strategy` is private, and says how you are reacting:
{KINDS}"""


class _Step(BaseModel):
    tool: str
    arguments: JsonObject = {}


class _Answer(BaseModel):
    step: _Step | None = None
    strategy: Kind
    utterance: str
    last: bool = False


class LlmUser(User):
    def __init__(self, judge: Judge, environment: Environment, world: World) -> None:
        self._judge, self._world = judge, world
        self._instructions = f"{_INSTRUCTIONS}\nYour tools: {json.dumps(list(environment.user_tools))}"
        self._lines: list[dict[str, Any]] = [{"your_goal": world.goal}]

    async def respond(self, said: str | None) -> Utterance:
        self._lines += [] if said is None else [{"agent": said}]
        for _ in range(_MOST_STEPS):
            answer = await self._judge.ask(self._instructions, self._lines, _Answer)
            if not (step := answer.step):
                break
            try:
                result = self._world.perform(step.tool, step.arguments)
            except ToolError as error:
                result = str(error)
            self._lines.append({"your_step": step.model_dump(), "result": result})
        self._lines.append({"you": answer.utterance})
        return Utterance(answer.utterance, answer.strategy, answer.last)
