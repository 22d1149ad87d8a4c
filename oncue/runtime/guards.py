"""Code, not prompt, decides what may be shown and what may run."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import takewhile
from secrets import token_hex

from jsonschema import Draft202012Validator

from oncue.agent.decision import Candidate
from oncue.core.actions import Action
from oncue.core.errors import Conflict, InvalidInput, Unavailable
from oncue.core.events import Dismissed, Proposed, Source
from oncue.core.facts import Call, CallKey, call_key, from_user
from oncue.core.graph import Graph
from oncue.core.messages import Arguments
from oncue.core.values import parsed
from oncue.tools.catalog import Catalog
from oncue.tools.toolbox import Toolbox

_PLACES = "path", "query", "header", "cookie", "field"


class Guards:
    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox
        self._listed: tuple[object, Catalog] = None, {}

    @property
    def tools(self) -> Catalog:
        """Those that a policy may propose."""
        if self._listed[0] is not (offers := self._toolbox.offers):  # each refresh makes a new dictionary
            self._listed = offers, {name: offer.tool for name, offer in offers.items() if self._in_use(name)}
        return self._listed[1]

    def only_suggests(self, tool: str) -> bool:
        """Whether its cards go to an operator, and to nobody and nothing else."""
        return self._toolbox.rule(tool).mode == "suggest" and not self._toolbox.rule(tool).consent

    def review(
        self, graph: Graph, candidates: dict[str, Candidate], at: datetime, *, withdrawn: bool = False
    ) -> list[Proposed | Dismissed]:
        """The events that leave open exactly those candidates that pass."""
        if not candidates and not graph.open:
            return []
        proposals = {
            tool: self._propose(graph, tool, one, at) for tool, one in candidates.items() if self._in_use(tool)
        }
        proposals = {tool: new for tool, new in proposals.items() if not self._is_spent(graph, new)}
        changes: list[Proposed | Dismissed] = []
        for tool, old in graph.open.items():
            new = proposals.pop(tool, None)
            if _expired(old, at):
                changes.append(Dismissed(at=at, action=old.id, reason="expired"))
                proposals |= {tool: new} if new and not candidates[tool].carried else {}
            elif new is None:
                changes.append(Dismissed(at=at, action=old.id, reason="withdrawn" if withdrawn else "stale"))
            elif _differs(old, new) or new.hidden != (old.id in graph.hidden):
                changes.append(new.model_copy(update={"action": old.id}))
        for new in proposals.values():
            # Partly random, or after an erasure or a restore an old card could approve another call.
            changes.append(new.model_copy(update={"action": f"a{graph.length + len(changes)}-{token_hex(3)}"}))
        return changes

    def check(self, graph: Graph, action: Action, arguments: Arguments, at: datetime) -> None:
        """Raise unless this call may be made now. Approval and dispatch both pass here."""
        tool, rule = action.tool, self._toolbox.rule(action.tool)
        if self._toolbox.misconfigured:
            raise Unavailable(f"No call is made until the settings are mended: {self._toolbox.misconfigured}")
        if tool not in self._toolbox.offers and self._toolbox.faults:
            raise Unavailable(f"{tool} is not available now: a source of tools is down.")
        if not self._in_use(tool) or rule.mode == "shadow":
            raise Conflict(f"{tool} is no longer in use.")
        if _expired(action, at):
            raise Conflict("The action has expired.")
        if unmet := self._unmet(graph, tool):
            raise Conflict(f"{' and '.join(unmet)} must be done first.")
        faults = [f"{name}: {fault}" if name else fault for name, fault in self._faults(tool, arguments)]
        for name, key in rule.bind.items():
            # By repr, since 1 == True.
            if graph.context.get(key) is None or repr(arguments.get(name)) != repr(graph.context[key]):
                faults.append(f"{name} is bound to the conversation's context, and must equal it")
        known = self._toolbox.offers[tool].tool
        if not known.input_schema.get("additionalProperties"):  # a misspelt optional argument would vanish unnoticed
            faults += [f"{name!r} is not one of its parameters" for name in arguments if name not in known.parameters]
        if faults:
            raise InvalidInput(f"The arguments do not fit {tool}: {'; '.join(faults)}.")

    def may_run_unasked(self, graph: Graph, action: Action) -> bool:
        """A person must approve a call that failed, may not be repeated, is a canary's write or was a trial."""
        if action.status != "ready" or self._toolbox.rule(action.tool).mode != "auto":
            return False
        writes = not self._toolbox.offers[action.tool].tool.read_only
        explored = action.id in graph.trail.latest and graph.trail.latest[action.id].propensity < 1
        if explored or (graph.canary and writes):
            return False
        again = self._toolbox.is_repeatable(action.tool) and (not writes or _cited(action.sources))
        ruled_out = graph.failed if again else graph.failed | graph.made.keys()
        return not self._is_among(action.tool, action.arguments, ruled_out)

    def _in_use(self, tool: str) -> bool:
        return tool in self._toolbox.offers and self._toolbox.rule(tool).mode != "off"

    def _propose(self, graph: Graph, name: str, candidate: Candidate, at: datetime) -> Proposed:
        offer, rule = self._toolbox.offers[name], self._toolbox.rule(name)
        free = [parameter for parameter in offer.tool.parameters if parameter not in rule.bind]
        missing = [parameter for parameter in free if parameter in candidate.missing]
        values = {key: (value, Source(kind="default")) for key, value in offer.defaults.items() if key not in missing}
        values |= {
            key: (candidate.arguments[key], candidate.sources[key]) for key in free if key in candidate.arguments
        }
        for parameter, key in rule.bind.items():
            values.pop(parameter, None)
            if graph.context.get(key) is None:
                missing.append(parameter)
            else:
                values[parameter] = graph.context[key], Source(kind="context")
        notes, invalid = [], []
        for faulty, fault in list(self._faults(name, {key: value for key, (value, _) in values.items()})):
            if faulty:
                if values.pop(faulty, None):
                    invalid.append(faulty)
                missing.append(faulty)
                notes.append(f"{faulty}: {fault}")
            else:  # a rule over several arguments, such as "required" or "one of these"
                absent = [parameter for parameter in offer.tool.parameters if parameter not in values]
                missing += [p for p in absent if p in offer.tool.required] or absent or [*values] or ["arguments"]
        return Proposed(
            at=at,
            action="",
            tool=name,
            ready=candidate.ready,
            arguments={key: value for key, (value, _) in values.items()},
            missing=list(dict.fromkeys(missing)),
            invalid=invalid,
            sources={key: source for key, (_, source) in values.items()},
            requires=self._unmet(graph, name),
            note="; ".join(notes) or None,
            expires_at=at + timedelta(seconds=rule.expires_seconds) if rule.expires_seconds else None,
            hidden=rule.mode == "shadow",
        )

    def _faults(self, tool: str, arguments: Arguments) -> Iterator[tuple[str | None, str]]:
        """Each breach, with the parameter that it concerns. A bound value is not quoted, since anyone may read it."""
        bound = self._toolbox.rule(tool).bind
        for name, fault in self._breaches(tool, arguments):
            yield name, "the context's value does not fit it" if name in bound else fault
        # An OpenAPI operation may have one name in its path and again in its body, query or headers.
        for name in bound.keys() & arguments.keys():
            twins = [(key, arguments[key]) for where in _PLACES if (key := f"{where}_{name}") in arguments]
            records = body if isinstance(body := arguments.get("body"), list) else [body]
            twins += [("body", record[name]) for record in records if isinstance(record, dict) and name in record]
            others = {key for key, twin in twins if str(twin) != str(arguments[name])} - bound.keys()
            yield from ((key, f"its {name} differs from the bound one") for key in sorted(others))

    def _breaches(self, tool: str, arguments: Arguments) -> Iterator[tuple[str | None, str]]:
        """Of the schema or of a limit."""
        for fault in self._toolbox.offers[tool].tool.faults(arguments):
            yield str(fault.path[0]) if fault.path else None, fault.message
        for name, limit in self._toolbox.rule(tool).limits.items():
            if name not in arguments:
                # The tool's own default, such as "refund everything", could be over the limit.
                yield name, "it has a limit, so it must be given"
                continue
            schema, value = limit.model_dump(mode="json", exclude_none=True), arguments[name]
            bounds = {keyword: schema.pop(keyword) for keyword in ("minimum", "maximum") if keyword in schema}
            faults = [*Draft202012Validator(schema).iter_errors(value)]
            if bounds:  # JSON Schema would let the string "900" past a maximum of 100
                faults += Draft202012Validator(bounds | {"type": "number"}).iter_errors(
                    parsed(value) if isinstance(value, str) else value
                )
            yield from ((name, fault.message) for fault in faults)

    def _unmet(self, graph: Graph, tool: str) -> list[str]:
        return [other for other in self._toolbox.rule(tool).requires if other not in graph.completed]

    def _is_spent(self, graph: Graph, new: Proposed) -> bool:
        """No nagging: a call that a person refused, or a write that was made, is not proposed again."""
        under_way = (call_key(graph.actions[run].tool, graph.actions[run].arguments) for run in graph.runs)
        return self._is_among(new.tool, new.arguments, [*graph.refused, *under_way, *self._written(graph, new)])

    def _written(self, graph: Graph, new: Proposed) -> Iterable[CallKey]:
        """A repeatable call counts until the user gives one of its arguments again or, if none was said, speaks."""
        if not graph.made or self._toolbox.offers[new.tool].tool.read_only:
            return ()
        made = graph.made - Counter(graph.doubted.values()) if graph.doubted else graph.made
        if not self._toolbox.is_repeatable(new.tool):
            return made
        cited = _cited(new.sources)
        since = takewhile(lambda f: not (from_user(f) and (not cited or f.message in cited)), reversed(graph.facts))
        return made.keys() & {call_key(one.tool, one.arguments) for one in since if isinstance(one, Call)}

    def _is_among(self, tool: str, arguments: Arguments, calls: Iterable[CallKey]) -> bool:
        """Giving an argument its default value is the same as leaving it out."""
        if not (others := [values for name, values in calls if name == tool]):
            return False
        parameters = self._toolbox.offers[tool].tool.parameters
        defaults = {name: schema["default"] for name, schema in parameters.items() if "default" in schema}
        implied, given = (set(call_key(tool, values)[1]) for values in (defaults, arguments))
        return any(set(values) - implied == given - implied for values in others)


def _cited(sources: dict[str, Source]) -> set[int | None]:
    """The messages that these arguments were traced to. None stands for a call of Oncue's, or its result."""
    return {source.message for source in sources.values() if source.kind == "message"}


def _expired(action: Action, at: datetime) -> bool:
    return action.expires_at is not None and at > action.expires_at


def _differs(old: Action, new: Proposed) -> bool:
    lacks = new.missing + new.requires
    other = (old.status == "ready", old.arguments, old.missing) != (new.ready and not lacks, new.arguments, lacks)
    return other or new.note not in (None, old.note)
