"""Tools and facts as JSON values, for a chat model or a reviewer."""

import re
from collections.abc import Sequence
from typing import Any

from oncue.core.facts import Call, Fact, Rejection, Result, Speech
from oncue.tools.catalog import Catalog

_FACTS = 200
_FACT_CHARACTERS = 4000
_TRANSCRIPT_CHARACTERS = 24_000  # beyond the model's context, every turn from there on would fail
_PART_OF_A_VALUE = re.compile(r"[A-Za-z\d@_.+'%\\-]{0,100}[\d\s().,/+-]{0,30}")  # read backwards from a cut


def tool_lines(tools: Catalog) -> list[dict[str, Any]]:
    return [{"name": t.name, "description": t.description, "parameters": t.input_schema} for t in tools.values()]


def transcript(facts: Sequence[Fact]) -> list[dict[str, Any]]:
    """The latest facts for a chat model. As JSON, no text can pass for another line."""
    today = facts[-1].day if facts else None
    lines, room = [{"today": f"{today:%A} {today}"}] if today else [], _TRANSCRIPT_CHARACTERS
    for line in map(fact_line, reversed(facts[-_FACTS:])):
        if room < _TRANSCRIPT_CHARACTERS and len(str(line)) > room:
            break
        lines, room = [line, *lines], room - len(str(line))
    return lines


def fact_line(fact: Fact) -> dict[str, Any]:
    match fact:
        case Speech():
            return {"from": fact.role, "text": clipped(fact.text)}
        case Call():
            return {"call": fact.tool, "arguments": fact.arguments}
        case Result():
            return {"error" if fact.failed else "result": clipped(fact.text)}
        case Rejection():
            return {"rejected": fact.tool}


def clipped(text: str, limit: int = _FACT_CHARACTERS) -> str:
    """A request may come at either end of a long message."""
    return text if len(text) <= limit else f"{opening(text, limit // 2)} … {ending(text, limit // 2)}"


def opening(text: str, limit: int) -> str:
    """It is never cut within an address or a number, of which a part would get no stand-in."""
    if len(text) <= limit:
        return text
    return text[:limit].removesuffix(_PART_OF_A_VALUE.findall(text[:limit][:-131:-1])[0][::-1])


def ending(text: str, limit: int) -> str:
    return opening(text[::-1], limit)[::-1]
