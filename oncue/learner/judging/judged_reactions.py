"""The user's reactions as the judge reads them, in place of the local reader."""

from collections.abc import Sequence
from contextlib import suppress

from pydantic import BaseModel, Field

from oncue.agent.lines import ending, opening
from oncue.agent.reactions import NO_REACTION, Kind, Reaction, Segment, unless_unsure
from oncue.core.errors import Unavailable
from oncue.learner.judging.judge import BadAnswer, Judge

_CHARACTERS = 2000
KINDS = """confirms: agrees, accepts or says that it worked.
supplies: gives what the agent asked for, even if that is a "no".
closes: thanks, or needs nothing else. "No, that's all" closes.
neutral: vague, unreadable, stalling, or a new request or question that implies no fault.
asks_clarification: did not understand the agent.
challenges: objects, corrects the agent, says that it failed, or declines what it offered.
changes_mind: withdraws or alters their own request."""
_INSTRUCTIONS = f"Say how the user's turn reacts to the agent's turn, and how sure you are, from 0 to 1.\n{KINDS}"


class _Answer(BaseModel):
    kind: Kind
    confidence: float = Field(ge=0, le=1)


async def ask_judge(judge: Judge, segments: Sequence[Segment]) -> list[Reaction | None]:
    """None where the judge gave no usable answer."""

    async def read(segment: Segment) -> Reaction | None:
        if not segment.answer.strip():
            return NO_REACTION
        lines = [{"agent": ending(segment.said, _CHARACTERS)}, {"user": opening(segment.answer, _CHARACTERS)}]
        with suppress(BadAnswer):
            answer = await judge.ask(_INSTRUCTIONS, lines, _Answer)
            return unless_unsure(answer.kind, answer.confidence)
        return None

    found = await judge.each(read, segments)
    if None in found and not any(one for one, segment in zip(found, segments, strict=True) if segment.answer.strip()):
        raise Unavailable(f"The judge answered no question. {judge.last_fault}")
    return found
