"""Tools and their schemas, read from an MCP `tools/list` result or an OpenAI tools array."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, time
from fractions import Fraction
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from oncue.core.errors import InvalidInput
from oncue.core.messages import Arguments
from oncue.tools.documents import read_document

Schema = dict[str, Any]

COMBINERS = "allOf", "anyOf", "oneOf"
_FORMATS = FormatChecker()


@_FORMATS.checks("date-time", raises=ValueError)
def _is_date_time(value: object) -> bool:
    """ISO 8601, since many tools take a local time with no offset."""
    return not isinstance(value, str) or bool(datetime.fromisoformat(value))


@_FORMATS.checks("time", raises=ValueError)
def _is_time(value: object) -> bool:
    return not isinstance(value, str) or (":" in value and time.fromisoformat(value) is not None)


@dataclass(frozen=True, kw_only=True)
class Tool:
    name: str
    description: str = ""
    input_schema: Schema
    read_only: bool = False

    @cached_property
    def parameters(self) -> dict[str, Schema]:
        """Each parameter's schema, with a top-level reference followed."""
        parts = list(parts_of(self.input_schema, self.input_schema))
        declared = {name: schema for part in parts for name, schema in part.get("properties", {}).items()}
        undeclared = {name: True for part in parts for name in part.get("required", []) if name not in declared}
        return {name: self.resolve(schema) for name, schema in (declared | undeclared).items()}

    @cached_property
    def required(self) -> frozenset[str]:
        parts = parts_of(self.input_schema, self.input_schema, ("allOf",))
        return frozenset(name for part in parts for name in part.get("required", []))

    @cached_property
    def _validator(self) -> Validator:
        kind = _with_exact_multiples(_dialect(self.input_schema))
        return kind(self.input_schema, registry=Registry(), format_checker=_FORMATS)

    def faults(self, arguments: Arguments) -> list[ValidationError]:
        return list(self._validator.iter_errors(arguments))

    def parts(self, parameter: str) -> list[Schema]:
        return list(parts_of(self.input_schema, self.parameters.get(parameter)))

    def resolve(self, schema: Schema | bool) -> Schema:
        return follow(self.input_schema, schema)


Catalog = dict[str, Tool]


def catalog_hash(tools: Iterable[Tool]) -> str:
    schemas = {tool.name: tool.input_schema for tool in tools}
    return hashlib.sha256(json.dumps(schemas, sort_keys=True).encode()).hexdigest()[:16]


def read_tools(path: Path) -> Iterator[Tool]:
    entries = read_document(path)
    for wrapper in ("result", "tools"):
        if isinstance(entries, dict) and wrapper in entries:
            entries = entries[wrapper]
    if not isinstance(entries, list) or not entries:
        raise InvalidInput(f"{path} lists no tools. It should hold an MCP tools/list result or an OpenAI tools array.")
    for number, entry in enumerate(entries, 1):
        try:
            yield parse_tool(entry)
        except InvalidInput as error:
            raise InvalidInput(f"{path}: tool {number}: {error}.") from None


def parse_tool(entry: Any) -> Tool:
    entry = entry.get("function", entry) if isinstance(entry, dict) else None
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str) or not entry["name"].strip():
        raise InvalidInput("it has no name")
    name = entry["name"]
    # Any letter case: a schema under a key that went unread would make this a tool without arguments.
    fields = {str(key).lower().replace("_", ""): value for key, value in entry.items()}
    schema = fields.get("inputschema") or fields.get("parameters") or {"type": "object"}
    unread = [key for key in ("schema", "arguments", "args", "params", "properties") if fields.get(key)]
    if unread and not fields.keys() & {"inputschema", "parameters"}:
        raise InvalidInput(f"the schema of {name} belongs under inputSchema or parameters, and not {unread[0]}")
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        raise InvalidInput(f'the schema of {name} must have "type": "object", in lower case')
    loose = (key for key, value in schema.items() if isinstance(value, dict) and "type" in value)
    if not schema.keys() & {"properties", "allOf", "anyOf", "oneOf", "$ref", "if"} and (
        stray := next(filter(_is_no_keyword, loose), None)
    ):
        raise InvalidInput(f'in the schema of {name}, a parameter such as {stray} belongs under "properties"')
    try:
        _dialect(schema).check_schema(schema)
    except SchemaError as error:
        raise InvalidInput(f"the schema of {name} is not valid at {error.json_path}: {error.message}") from None
    hints = fields.get("annotations")
    tool = Tool(
        name=name,
        description=str(fields.get("description") or ""),
        input_schema=schema,
        read_only=isinstance(hints, dict) and hints.get("readOnlyHint") is True,
    )
    for reference in dict.fromkeys(_references(schema)):
        _refuse_loop(schema, {"$ref": reference}, frozenset())
    return tool


def _refuse_loop(root: Schema, node: Any, followed: frozenset[str]) -> None:
    """A schema may hold itself in a property. One that is combined from itself could never be checked."""
    if isinstance(node, dict) and isinstance(reference := node.get("$ref"), str):
        if reference in followed:
            raise InvalidInput(f"the reference {reference!r} is combined from itself")
        followed |= {reference}
    schema = follow(root, node)
    for part in (part for keyword in COMBINERS for part in schema.get(keyword, [])):
        _refuse_loop(root, part, followed)


def _is_no_keyword(key: str) -> bool:
    return key not in Draft202012Validator.VALIDATORS and not str(key).startswith(
        ("$", "x-", "definitions", "example", "default")
    )


def _dialect(schema: Schema) -> type[Validator]:
    return validator_for(schema, default=Draft202012Validator)


@cache
def _with_exact_multiples(dialect: type[Validator]) -> type[Validator]:
    """In binary, 19.99 is no multiple of 0.01."""

    def multiple_of(validator: Validator, step: float, value: Any, _: Schema) -> Iterator[ValidationError]:
        if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
            yield ValidationError(f"{value!r} is not a multiple of {step}")

    extended: type[Validator] = extend(dialect, {"multipleOf": multiple_of})  # type: ignore[no-untyped-call]
    return extended


def _references(node: Any) -> Iterator[str]:
    if isinstance(node, dict) and isinstance(node.get("$ref"), str):
        yield node["$ref"]
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _references(child)


def follow(root: Schema, node: Any) -> Schema:
    """A node of a document, with its `$ref` replaced by what that points at."""
    seen = set()
    while isinstance(node, dict) and isinstance(reference := node.get("$ref"), str):
        if reference in seen:
            raise InvalidInput(f"the reference {reference!r} leads only to itself")
        seen.add(reference)
        target = _target(root, reference)
        node = (target if isinstance(target, dict) else {}) | {k: v for k, v in node.items() if k != "$ref"}
    return node if isinstance(node, dict) else {}


def parts_of(root: Schema, node: Any, keywords: tuple[str, ...] = COMBINERS, depth: int = 0) -> Iterator[Schema]:
    """A schema and all that it is combined from, with their references followed."""
    yield (schema := follow(root, node))
    for part in (part for keyword in keywords for part in schema.get(keyword, []) if depth < 8):
        yield from parts_of(root, part, keywords, depth + 1)


def _target(root: Schema, reference: str) -> Any:
    if reference != "#" and not reference.startswith("#/"):
        raise InvalidInput(f"the reference {reference!r} is not a path in this document; others are never fetched")
    try:
        return DRAFT202012.create_resource(root).pointer(reference[1:], Registry().resolver()).contents
    except Unresolvable:
        raise InvalidInput(f"the reference {reference!r} leads nowhere") from None
