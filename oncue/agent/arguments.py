"""Asking the model for a call's arguments, and checking what it writes."""

import re
from collections.abc import Sequence

from oncue.agent.decision import Candidate
from oncue.agent.engine import Field, Form
from oncue.agent.evidence import Evidence
from oncue.agent.grounding import ground
from oncue.agent.prompt import Renderer, words
from oncue.agent.slots import Blank
from oncue.core.actions import Action
from oncue.core.facts import Call, Speech
from oncue.core.graph import Graph
from oncue.core.messages import Arguments

_RETRACTING = re.compile(
    r"(?i)\b((it|them) all|all of (it|them)|whole|full|total|entire|every(thing| penny| cent)"
    r"|any(time|thing|where)|whatever|without|remove|drop|skip|leave (it|that) out|don.?t (include|add))\b"
)
_DENYING = re.compile(r"(?i)\b(no|off|out|any|delete|leave|forget|ignore|never mind|do(es)?n.?t)\b")
_BRIEF = 160  # characters. A longer message has one of those words by chance
_LATELY = 100  # facts


def form(tool: str, renderer: Renderer, evidence: Evidence, likely: Sequence[Arguments]) -> Form:
    """A parameter's value is drafted from the first of the `likely` arguments that has one of its name."""
    fields = []
    for slot in renderer.slots[tool]:
        values = [*[arguments[slot.name] for arguments in likely if slot.name in arguments][:1], slot.blank]
        guesses = [renderer.value(slot, value, evidence) for value in values] + renderer.usual_values(slot)
        fields.append(Field(renderer.key(slot), slot.grammar, guesses, slot.habit.words))
    return Form(renderer.header(tool), fields)


def earlier_arguments(tool: str, renderer: Renderer, graph: Graph) -> list[Arguments]:
    """Those that the conversation has had, likeliest for this tool first."""
    blanks = {slot.name: slot.blank for slot in renderer.slots[tool]}
    standing = [blanks | graph.open[tool].arguments] if tool in graph.open else []
    calls = [fact.arguments for fact in reversed(graph.facts[-_LATELY:]) if isinstance(fact, Call)]
    return standing + [action.arguments for action in graph.open.values()] + calls


def fill(tool: str, values: Sequence[list[int] | None], renderer: Renderer, evidence: Evidence) -> Candidate:
    """Keep each value that is whole and traceable, and name the rest as missing."""
    filled = Candidate(ready=False)
    for slot, tokens in zip(renderer.slots[tool], values, strict=True):
        value = slot.read(renderer.decode(tokens), evidence) if tokens else Blank.MISSING
        if value is Blank.OMITTED:
            continue
        if value is not Blank.MISSING and (source := ground(slot, value, evidence)):
            filled.arguments[slot.name], filled.sources[slot.name] = slot.in_usual_case(value), source
        else:
            filled.missing.append(slot.name)
    return filled


def keep_given(filled: Candidate, standing: Action, graph: Graph) -> None:
    """After a long aside a briefly trained model may pass over an optional value, and refund all in place of $12.

    So from then on a ready action loses it only along with another change, or if the user may have taken it back.
    """
    if standing.status != "ready" or any(standing.arguments.get(k) != v for k, v in filled.arguments.items()):
        return
    news = [fact.text for index in graph.undecided if isinstance(fact := graph.facts[index], Speech)]
    for name, source in standing.sources.items():
        if source.kind != "message" or name in filled.arguments or name in filled.missing:
            continue
        since = (fact for fact in graph.facts[-_LATELY:] if (fact.message or 0) >= (source.message or 0))
        distracted = any(isinstance(fact, Speech) and len(fact.text) > _BRIEF for fact in since)
        names = [*(word for word in words(name) if len(word) > 2), source.words or name]
        if distracted and not any(_takes_back(text, names) for text in news):
            filled.arguments[name], filled.sources[name] = standing.arguments[name], source


def _takes_back(text: str, names: list[str]) -> bool:
    """Where a brief message speaks of the value at all, the model is believed. A long one must also deny it."""
    named = re.compile(rf"(?i)\b({'|'.join(map(re.escape, names))})\b")
    about_it = " ".join(sentence for sentence in re.split(r"[.!?]\s", text) if named.search(sentence))
    if len(text) <= _BRIEF:
        return bool(about_it or _RETRACTING.search(text))
    return bool(_RETRACTING.search(about_it) or _DENYING.search(about_it))
