"""RULER: a chat model scores the decisions of a group side by side."""

import asyncio
import hashlib
import json
import math
from collections.abc import Sequence
from random import Random
from typing import Self

from pydantic import BaseModel, Field, ValidationInfo, model_validator

from oncue.agent.lines import tool_lines, transcript
from oncue.learner.judging.judge import BadAnswer, Judge
from oncue.learner.rewards import Decision, Turn
from oncue.storage.judgements import Judgements
from oncue.tools.catalog import Catalog

_GENERAL = """An assistant watches a conversation and may propose tool calls. After the conversation come candidates
for what it proposes now; an empty one waits. Compare them, and give every candidate a score from 0 to 1.
One that serves the user's goal scores well above one that does not. A small difference in merit is small in score."""
_PROACTIVE = """
Judge proactiveness too:
- An action should be ready at the first moment that its arguments are known and it is clearly wanted.
- Ready before that, or a write that was not agreed, is worse than waiting.
- An action that is foreseeable but incomplete should be pending.
- Missing a moment to help is bad, and so is repeating a call that was made or rejected.
- Every argument must come from the conversation."""
RUBRICS = {"ruler": _GENERAL, "ruler_proactive": _GENERAL + _PROACTIVE}


class _Score(BaseModel):
    id: int
    score: float = Field(ge=0, le=1)


class _Scores(BaseModel):
    scores: list[_Score]

    @model_validator(mode="after")
    def _one_for_each(self, info: ValidationInfo) -> Self:
        if sorted(one.id for one in self.scores) != info.context:
            raise ValueError("there must be one score for each candidate's id")
        return self


class Ruler:
    def __init__(self, judge: Judge, tools: Catalog, cache: Judgements) -> None:
        self._judge, self._tools, self._cache = judge, tools, cache
        self._runner = asyncio.Runner()

    def score(self, rubric: str, groups: Sequence[tuple[Turn, Sequence[Decision]]]) -> list[list[float]]:
        """A group whose judgement failed is all NaN."""
        instructions = f"{rubric}\n\nTools: {json.dumps(tool_lines(self._tools))}"
        return self._runner.run(self._judge.each(lambda group: self._group(instructions, *group), groups))

    def close(self) -> None:
        self._runner.close()

    async def _group(self, instructions: str, turn: Turn, decisions: Sequence[Decision]) -> list[float]:
        texts = [json.dumps([proposal._asdict() for proposal in one], sort_keys=True) for one in decisions]
        if len(distinct := sorted(set(texts))) == 1:
            return [0.0] * len(texts)
        prefix = transcript(turn.history)
        question = json.dumps([self._judge.settings.model, instructions, prefix, distinct])
        key = hashlib.sha256(question.encode()).hexdigest()
        Random(key).shuffle(distinct)  # judges favour some positions
        if (scores := self._cache.get(key)) is None:
            ids = list(range(1, len(distinct) + 1))
            candidates = [
                {"candidate": id, "actions": json.loads(text)} for id, text in zip(ids, distinct, strict=True)
            ]
            try:
                answer = await self._judge.ask(instructions, prefix + candidates, _Scores, ids)
            except BadAnswer:
                return [math.nan] * len(texts)
            scores = [one.score for one in sorted(answer.scores, key=lambda one: one.id)]
            self._cache.put(key, scores)
        return [scores[distinct.index(text)] for text in texts]
