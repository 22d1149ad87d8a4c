"""Mistakes in the operator's rules. A rule that names nothing, or limits another type, would guard nothing."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter

from jsonschema import Draft202012Validator

from oncue.core.settings import Limit, Rule
from oncue.tools.catalog import COMBINERS, Catalog, Schema, Tool


def mistakes(rules: Mapping[str, Rule], catalog: Catalog, skipped: Mapping[str, str], complete: bool) -> Iterator[str]:
    """Unless the catalog is `complete`, a tool that it lacks may be on a source that is down."""
    for tool, rule in rules.items():
        for name in (tool, *rule.requires):
            if complete and name not in catalog:
                why = skipped.get(name)
                yield f"rules: {name} was skipped: {why}." if why else unknown("rules: the tool", name, catalog)
        if tool in catalog:
            yield from _in_parameters(rule, catalog[tool])
    try:
        TopologicalSorter({tool: rule.requires for tool, rule in rules.items()}).prepare()
    except CycleError as error:
        yield f"rules: no call could come first, since {' requires '.join(reversed(error.args[1]))}."


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    nearest = get_close_matches(name, known, n=1, cutoff=0)
    return f"{what} {name!r} matches nothing" + (f"; did you mean {nearest[0]!r}?" if nearest else ".")


def _in_parameters(rule: Rule, tool: Tool) -> Iterator[str]:
    for name in (*rule.bind, *rule.limits):
        if name not in tool.parameters:
            yield unknown(f"rules.{tool.name}: the parameter", name, tool.parameters)
    for name, limit in rule.limits.items():
        yield from (f"rules.{tool.name}.limits.{name}: {why}." for why in _misfits(limit, tool.parts(name)))


def _misfits(limit: Limit, parts: list[Schema]) -> Iterator[str]:
    """JSON Schema ignores a keyword that is for another type."""
    if limit.minimum is not None and limit.maximum is not None and limit.minimum > limit.maximum:
        yield "its minimum is above its maximum"
    telling = [part for part in parts if "type" in part or part.keys().isdisjoint(COMBINERS)]
    types = [parts[0]["type"]] if "type" in parts[0] else [part.get("type", []) for part in telling]
    if all(types) and (kinds := sorted({kind for one in types for kind in (one if isinstance(one, list) else [one])})):
        for keyword, kind in (("maxLength", "string"), ("pattern", "string"), ("maxItems", "array")):
            if getattr(limit, keyword) is not None and kind not in kinds:
                yield f"{keyword} limits only the type {kind}, and this parameter's is {' or '.join(kinds)}"
        if strays := [one for one in limit.enum or [] if not Draft202012Validator({"type": kinds}).is_valid(one)]:
            yield f"{strays[0]!r} in its enum is not of the parameter's type, {' or '.join(kinds)}"
