"""One parameter of a tool as the model reads and writes it: a line `name: value`.

Text goes unquoted, so that a copied value has the same tokens as its mention. Dates go as they were said.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import date
from enum import Enum
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel

from oncue.agent import dates
from oncue.agent.evidence import Evidence, Mention
from oncue.core.values import leaves
from oncue.tools.catalog import Schema, Tool


class Blank(Enum):
    MISSING = "?"
    OMITTED = "-"


class Habit(BaseModel):
    """What the logs show about how a team fills one parameter."""

    case: Literal["lower", "upper"] | None = None  # values are always in this case, however the user typed them
    known: list[str] = []  # values that recur without being said, such as codes and full names of cities
    composed: bool = False  # values are written afresh, like a summary
    dates: bool = False  # values are always dates, whatever the schema says
    past: bool = False  # dates mostly lie before the conversation
    words: int = 1  # the usual length of a value


_CONSTRAINTS = {"pattern", "format", "minLength", "maxLength", "const"}
_ONLY_ASCII = ("email", "uri", "hostname")  # in the grammar, and so they are only checked afterwards
_DEEPEST = 8
_FIELD_NAME = re.compile(r"@.*|[a-z][A-Za-z_]*\d+")  # as @type and customfield_10010
_BARE = re.compile(r'[^\s"](.*\S)?')
_TIME = r" at ([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]{1,9})?)?(Z|[+-][0-9]{2}:[0-9]{2})?"
_ONE_LINE_JSON = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}


@dataclass(frozen=True)
class Slot:
    tool: Tool
    name: str
    habit: Habit

    @property
    def required(self) -> bool:
        return self.name in self.tool.required

    @property
    def blank(self) -> Blank:
        return Blank.MISSING if self.required else Blank.OMITTED

    @cached_property
    def schema(self) -> Schema:
        """The parameter's schema, less any "or null" around it."""
        schema = self.tool.parameters.get(self.name, {})
        if len(others := [option for option in self._options([schema]) if option.get("type") != "null"]) == 1:
            return {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf")} | others[0]
        if isinstance(types := schema.get("type"), list) and len(kinds := set(types) - {"null"}) == 1:
            return schema | {"type": kinds.pop()}
        return schema

    @cached_property
    def listed(self) -> list[Any]:
        """The values that the schema itself offers, at any depth."""
        nodes = _reached(self.tool.parameters[self.name], self.tool, set())
        offered = leaves([node[key] for node in nodes for key in ("enum", "const", "default") if key in node])
        return [one for one in offered if not isinstance(one, bool)]  # since 1 == True

    def free_keys(self, value: Any) -> set[str]:
        """The identifiers that a value has as keys, as in {"SKU-12": 2}."""
        keys = {*leaves(value, keys=True)} - {*leaves(value)}
        if not (keys := {key for key in keys if not _FIELD_NAME.fullmatch(key)}):
            return keys
        nodes = _reached(self.tool.parameters[self.name], self.tool, set())
        return keys.difference(*(node.get("properties", ()) for node in nodes))

    @cached_property
    def kind(self) -> Literal["text", "choice", "date", "json"]:
        schema = self.schema
        if schema.get("enum") and all(isinstance(choice, str) for choice in schema["enum"]):
            return "choice"
        if schema.get("type") != "string" or "enum" in schema:
            return "json"
        if _is_date(schema) or self.habit.dates:
            return "date"
        return "json" if _CONSTRAINTS & schema.keys() else "text"

    def mention(self, value: Any, evidence: Evidence) -> Mention | None:
        """Where a string or number was last said."""
        if day := as_day(value):
            return evidence.find_day(day, past=self.habit.past)
        return evidence.find(value)

    def spell(self, value: Any, evidence: Evidence) -> str:
        if isinstance(value, Blank):
            return value.value
        if self.kind == "json" or not isinstance(value, str):
            return json.dumps(
                self._arrange(value, self.schema, lambda day: self._phrase(day, evidence)), ensure_ascii=False
            )
        if self.kind == "date" and as_day(value):
            return self._phrase(value, evidence)
        if self.kind == "text" and self.habit.case:
            value = evidence.as_typed(value) or value
        return _bare(value)

    def read(self, text: str, evidence: Evidence) -> Any:
        """The inverse of `spell`. What cannot be read is missing."""
        text = text.strip()
        if text in ("?", "-"):
            return self.blank
        try:
            if self.kind == "json" or text == "null" or text.startswith('"'):
                return self._arrange(json.loads(text), self.schema, lambda phrase: self._date(phrase, evidence))
            return self._date(text, evidence) if self.kind == "date" else text
        except ValueError:
            return Blank.MISSING

    def in_usual_case(self, value: Any) -> Any:
        if self.kind == "text" and self.habit.case and isinstance(value, str):
            return value.lower() if self.habit.case == "lower" else value.upper()
        return value

    @cached_property
    def grammar(self) -> str:
        """A Lark grammar, in llguidance's dialect, of all that may follow `name:`."""
        root = self.tool.input_schema
        definitions = {key: root[key] for key in ("$defs", "definitions") if key in root}
        schema = definitions | self.tool.parameters[self.name]
        # Each part of an `allOf` lists only some of the keys, so none may be closed.
        close = not any("allOf" in node for node in _reached(self.tool.parameters[self.name], self.tool, set()))
        schema = _for_decoding(schema, close=close) | {"x-guidance": _ONE_LINE_JSON}
        time = {"date": "", "date-time": _TIME}.get(self.schema.get("format", ""), f"({_TIME})?")
        options = {
            "text": [r'/[^\s"][^\r\n]*/', "whole"],
            "choice": [json.dumps(_bare(choice)) for choice in self.schema.get("enum", []) if isinstance(choice, str)],
            "date": [f"/(?i:{dates.PHRASE}){time}/"],
            "json": ["whole"],
        }[self.kind]
        if "whole" not in options and not any(fault.path for fault in self.tool.faults({self.name: None})):
            options.append('"null"')
        rules = [f'start: " " ({" | ".join(options)} | "{self.blank.value}") "\\n"']
        if "whole" in options:
            rules.append(f"whole: %json {json.dumps(schema)}")
        return "\n".join(rules)

    def _phrase(self, value: str, evidence: Evidence) -> str:
        if not (day := as_day(value)):
            return value
        mention = self.mention(value, evidence)
        phrase = mention.spelling if mention else "today" if day == evidence.today else day.isoformat()
        return f"{phrase} at {value[11:]}" if value[11:] else phrase

    def _date(self, text: str, evidence: Evidence) -> str:
        if text in self.listed:  # such as "asap", beside a date
            return text
        phrase, _, time = text.partition(" at ")
        if not (day := evidence.resolve_day(phrase, past=self.habit.past)):
            raise ValueError(text)
        return f"{day}T{time}".removesuffix("T")

    def _arrange(self, value: Any, schema: Schema, convert_date: Callable[[str], str]) -> Any:
        """Convert the dates inside a value, and put its keys in the schema's order, which the grammar insists on."""
        parts = self._parts(schema, value)
        if isinstance(value, list):
            return [self._arrange(item, _item_schema(parts, n), convert_date) for n, item in enumerate(value)]
        if isinstance(value, dict):
            known = [part.get("properties", {}) for part in parts]
            rest = [part["additionalProperties"] for part in parts if "additionalProperties" in part]
            schemas = {k: [one[k] for one in known if k in one] or rest for keys in (*known, value) for k in keys}
            return {k: self._arrange(value[k], {"allOf": s}, convert_date) for k, s in schemas.items() if k in value}
        if not (isinstance(value, str) and any(map(_is_date, parts))):
            return value
        with suppress(ValueError) if any(_is_free_text(part) for part in self._options(parts)) else nullcontext():
            return convert_date(value)
        return value

    def _parts(self, schema: Schema, value: Any, depth: int = 0) -> list[Schema]:
        """The schema and those that it is made of. Of a union of objects, only the one that best fits the value."""
        options = self._options([schema := self.tool.resolve(schema)])
        if options and isinstance(value, dict):
            options = [max(options, key=lambda option: self._fit(value, self._parts(option, None, depth + 1)))]
        inner = schema.get("allOf", []) + options if depth < _DEEPEST else []
        return [schema, *(part for one in inner for part in self._parts(one, value, depth + 1))]

    def _options(self, parts: list[Schema]) -> list[Schema]:
        return [self.tool.resolve(one) for part in parts for one in part.get("anyOf", []) + part.get("oneOf", [])]

    def _fit(self, value: dict[str, Any], parts: list[Schema]) -> tuple[bool, int]:
        """Whether these schemas allow an object's constants, and how many of its keys they declare."""
        declared = (pair for part in parts for pair in part.get("properties", {}).items())
        known = [(key, self.tool.resolve(schema)) for key, schema in declared if key in value]
        return all(value[k] in s.get("enum", [s.get("const", value[k])]) for k, s in known), len(known)


def _item_schema(parts: list[Schema], index: int) -> Schema:
    found = ((part.get("prefixItems", [])[index:] or [part.get("items", {})])[0] for part in parts)
    return {"allOf": [schema for schema in found if isinstance(schema, dict)]}


def _is_free_text(schema: Schema) -> bool:
    return schema.get("type") == "string" and not schema.keys() & {"format", "enum", "const"}


def _is_date(schema: Schema) -> bool:
    return schema.get("format") in ("date", "date-time")


def as_day(value: Any) -> date | None:
    if isinstance(value, str) and (match := re.match(r"(\d{4}-\d\d-\d\d)($|T\d\d:)", value)):
        with suppress(ValueError):
            return date.fromisoformat(match[1])
    return None


def _reached(node: Any, tool: Tool, followed: set[str]) -> Iterator[Schema]:
    """Each schema within this one, with references followed."""
    if isinstance(node, dict):
        if isinstance(reference := node.get("$ref"), str) and reference not in followed:
            followed.add(reference)
            node = tool.resolve(node)
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _reached(child, tool, followed)


def _bare(text: str) -> str:
    """Quote only what could be misread: a line break in a value must not start another line of the form."""
    plain = _BARE.fullmatch(text) and "\r" not in text and text not in ("?", "-", "null")
    return text if plain else json.dumps(text, ensure_ascii=False)


def _for_decoding(schema: Any, *, close: bool) -> Any:
    """JSON Schema admits unlisted keys by default. The model should not invent any, and writes dates as text."""
    if isinstance(schema, list):
        return [_for_decoding(item, close=close) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if schema.get("format") == "time":  # the grammar's own would insist on seconds and a time zone
        return {"type": schema.get("type", "string"), "pattern": f"^{_TIME.removeprefix(' at ')}$"}
    if _is_date(schema):
        return {"type": schema.get("type", "string")}
    if schema.get("format") in _ONLY_ASCII:
        schema = {key: value for key, value in schema.items() if key != "format"}
    if any(isinstance(one, int) and abs(one) > 2**53 for one in leaves([schema.get("enum"), schema.get("const")])):
        return {}  # the grammar would round it
    inner = {key: _for_decoding(value, close=close) for key, value in schema.items()}
    is_record = schema.get("type") == "object" and schema.get("properties")
    return {"additionalProperties": False} | inner if close and is_record else inner
