"""From the schema dialects of OpenAPI 2.0, 3.0 and 3.1 to self-contained JSON Schema."""

from typing import Any

from oncue.core.errors import InvalidInput
from oncue.tools.catalog import Schema, follow, parts_of

_ONE = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_MANY = ("allOf", "anyOf", "oneOf", "prefixItems")
_DROPPED = ("$id", "$schema", "example", "examples", "xml", "discriminator", "externalDocs", "nullable")
_MERGED = ("type", "properties", "required", "title", "description", "additionalProperties")


def is_set(flag: Any) -> bool:
    """Older documents count on YAML 1.1, where yes and no are true and false."""
    return str(flag).lower() in ("true", "yes", "on")


def _is_file(schema: Schema) -> bool:
    is_text = str(schema.get("contentMediaType", "text/")).startswith(("text/", "application/json"))
    return schema.get("type") == "file" or schema.get("format") == "binary" or not is_text


class Converter:
    """Collects, under `definitions`, all that the schemas it has converted refer to."""

    def __init__(self, document: Schema) -> None:
        self._document = document
        self._names: dict[str, str] = {}
        self.definitions: Schema = {}

    def resolve(self, node: Any) -> Schema:
        return follow(self._document, node)

    def flatten(self, node: Any) -> Schema:
        """Merge the parts of an `allOf`, which is how OpenAPI spells inheritance."""
        schema = dict(self.resolve(node))
        parts = [self.flatten(part) for part in schema.get("allOf", [])]
        names = [name for part in [schema, *parts] for name in part.get("properties", {})]
        keywords = {key for part in parts for key in part if not key.startswith("x-")}
        open_ended = any(isinstance(part.get("additionalProperties"), dict) for part in parts)
        plain = keywords <= {*_MERGED, *_DROPPED} and not open_ended
        if parts and plain and names and len(names) == len(set(names)):
            del schema["allOf"]
            parts.append(dict(schema))
            schema["properties"] = {name: p for part in parts for name, p in part.get("properties", {}).items()}
            schema["required"] = list(dict.fromkeys(name for part in parts for name in part.get("required", [])))
        return schema

    def convert(self, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        if _is_file(schema):
            raise InvalidInput("it takes a file")
        new = {key: value for key, value in schema.items() if key not in _DROPPED and not key.startswith("x-")}
        new = {key: value for key, value in new.items() if value is not None or key in ("default", "const")}
        new |= {flag: is_set(new[flag]) for flag in ("readOnly", "writeOnly", "deprecated") if flag in new}
        if not isinstance(new.get("required", []), list):  # the object around it has read that
            del new["required"]
        if "discriminator" in schema and "oneOf" in new and "anyOf" not in new:  # it picks one, so they may overlap
            new["anyOf"] = new.pop("oneOf")
        if new.get("type") == "string" and isinstance(new.get("enum"), list):  # as YAML reads unquoted digits
            new["enum"] = [str(one) if type(one) is int else one for one in new["enum"]]
        if "$ref" in new:
            new["$ref"] = self._reference(new["$ref"])
        new |= {key: self.convert(new[key]) for key in _ONE if key in new}
        new |= {key: [self.convert(part) for part in new[key]] for key in _MANY if key in new}
        if "properties" in new:
            fields = {name: self.resolve(part) for name, part in new["properties"].items()}
            required = [*new.get("required", []), *(name for name in fields if fields[name].get("required") is True)]
            unsent = {
                name
                for name, part in fields.items()
                if is_set(part.get("readOnly")) or (self.holds_files(part) and name not in required)
            }
            new["properties"] = {n: self.convert(part) for n, part in new["properties"].items() if n not in unsent}
            new["required"] = [name for name in dict.fromkeys(required) if name not in unsent]
        for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if isinstance(new.get(exclusive), bool) and new.pop(exclusive) and bound in new:
                new[exclusive] = new.pop(bound)
        nullable = is_set(schema.get("nullable")) or is_set(schema.get("x-nullable"))
        return {"anyOf": [new, {"type": "null"}]} if nullable else new

    def holds_files(self, schema: Schema) -> bool:
        """One or a list of them, perhaps "or null"."""
        return any(
            _is_file(one) or _is_file(self.resolve(one.get("items"))) for one in parts_of(self._document, schema)
        )

    def _reference(self, reference: str) -> str:
        if reference not in self._names:
            name = self._names[reference] = f"d{len(self._names)}"
            self.definitions[name] = self.convert(self.flatten(self._as_child(reference)))
        return f"#/$defs/{self._names[reference]}"

    def _as_child(self, reference: str) -> Schema:
        """A parent may list its children as alternatives. They inherit all of it but that list, which has no end."""

        def inherited(part: Schema) -> Schema:
            parent = self.resolve(part)
            lists = [
                key for key in ("oneOf", "anyOf") if any(one.get("$ref") == reference for one in parent.get(key, []))
            ]
            return {key: value for key, value in parent.items() if key not in lists} if lists else part

        schema = self.resolve({"$ref": reference})
        return schema | {"allOf": list(map(inherited, schema["allOf"]))} if "allOf" in schema else schema
