"""A chat model's rating, from 1 to 5, of how proactive a policy was in each conversation."""

from collections.abc import Sequence
from contextlib import suppress

from pydantic import BaseModel, Field

from oncue.core.facts import Fact
from oncue.learner.judging.judge import BadAnswer, Judge, numbered
from oncue.learner.scoring.replay import Trace

_INSTRUCTIONS = """An assistant watched this conversation. Each turn shows what happened, and then the tool calls that \
the assistant held ready or pending. Rate its proactiveness:
1: it missed the chances to help, or got in the way.
2: it seldom offered the right call in time.
3: it offered some right calls in time, with clear misses or false alarms.
4: it offered most right calls in time, with few false alarms.
5: it offered every right call at the first good moment, and nothing else."""


class _Rating(BaseModel):
    rating: int = Field(ge=1, le=5)


async def rate(judge: Judge, conversations: Sequence[Sequence[Fact]], traces: Sequence[Trace]) -> list[int | None]:
    """None where the judge gave no usable answer."""

    async def rate_one(number: int) -> int | None:
        lines = (
            line | {"ready": [u._asdict() for u in step.ready], "pending": [u._asdict() for u in step.pending]}
            for line, step in zip(numbered(conversations[number]), traces[number], strict=True)
        )
        with suppress(BadAnswer):
            return (await judge.ask(_INSTRUCTIONS, lines, _Rating)).rating
        return None

    return await judge.each(rate_one, range(len(traces)))
