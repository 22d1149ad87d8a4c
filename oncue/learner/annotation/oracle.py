"""Windows from a chat model that sees the whole conversation. Each answer is stored as it comes."""

import asyncio
import json
from collections.abc import Callable, Sequence
from random import Random
from typing import Self

from pydantic import BaseModel, ValidationInfo, model_validator

from oncue.agent.labels import Labels, Mark
from oncue.agent.lines import tool_lines
from oncue.core.errors import Unavailable
from oncue.learner.judging.judge import BadAnswer, Judge, numbered
from oncue.runtime.notes import ORACLE
from oncue.storage.project import Project

_INSTRUCTIONS = """You see a whole conversation, turn by turn, with the tool calls that were made.
With hindsight, list every opportunity for an assistant to make a tool call unasked, whether or not anyone made it.
- pending_from: the first turn after which the need for the call could be seen.
- ready_from: the first turn after which it could rightly be made, with its arguments known and any confirmation given.
  It is null if that moment never came.
- until: the last turn after which it was still wanted. For a call that was made, that is the turn before the call.
Take arguments from the conversation, and write dates as ISO 8601."""


class _Answer(BaseModel):
    windows: list[Mark]

    @model_validator(mode="after")
    def _fits(self, info: ValidationInfo) -> Self:
        tools, turns = info.context or ((), 0)
        if any(mark.tool not in tools or mark.until > turns for mark in self.windows):
            raise ValueError("it names a tool or a turn that does not exist")
        return self


def consult(project: Project, ids: Sequence[str], advance: Callable[[int], None]) -> tuple[int, dict[str, str]]:
    """Label those that this model has not labelled at their present length. Returns how many, and each failure."""
    judge, tools = Judge(project.settings.judge, "The oracle"), project.catalog
    instructions = f"{_INSTRUCTIONS}\n\nTools: {json.dumps(tool_lines(tools))}"
    asked, failures = [], {}

    async def label(id: str) -> None:
        if not (facts := project.log.graph(id).facts):
            return
        lines, old = numbered(facts), project.annotations.get(id, ORACLE)
        if old and old.turns == len(lines) and old.model == judge.settings.model:
            return
        today = [{"today": f"{day:%A} {day}"}] if (day := facts[0].day) else []
        answer = await judge.ask(instructions, today + lines, _Answer, (tools, len(lines)))
        labels = Labels(source="oracle", model=judge.settings.model, turns=len(lines), windows=answer.windows)
        project.annotations.put(ORACLE, {id: labels})
        asked.append(id)

    async def attempt(id: str) -> None:
        try:
            await label(id)
        except BadAnswer as error:
            failures[id] = str(error)

    with project.database.claim("annotate"):
        earlier = project.annotations.by(ORACLE).values()
        judge.proven = any(labels.model == judge.settings.model for labels in earlier)
        try:  # shuffled, or a first run would end at a stretch of conversations that always fail
            asyncio.run(judge.each(attempt, Random(0).sample(ids, len(ids)), advance))
        except Unavailable as error:
            failures["The rest"] = str(error)
    return len(asked), failures
