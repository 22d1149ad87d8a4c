"""From the schema dialects of OpenAPI 2.0, 3.0 and 3.1 to self-contained JSON Schema."""

from typing import Any

from oncue.core.errors import InvalidInput
from oncue.tools.catalog import Schema, follow

_ONE = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_MANY = ("allOf", "anyOf", "oneOf", "prefixItems")
_DROPPED = ("$id", "$schema", "example", "examples", "xml", "discriminator", "externalDocs", "nullable")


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
        plain = all(
            part.keys() <= {"type", "properties", "required", "title", "description", *_DROPPED} for part in parts
        )
        if parts and plain and names and len(names) == len(set(names)):
            del schema["allOf"]
            parts.append(dict(schema))
            schema["properties"] = {name: p for part in parts for name, p in part.get("properties", {}).items()}
            schema["required"] = list(dict.fromkeys(name for part in parts for name in part.get("required", [])))
        return schema

    def convert(self, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        if schema.get("type") == "file" or schema.get("format") == "binary" or "contentMediaType" in schema:
            raise InvalidInput("it takes a file")
        new = {key: value for key, value in schema.items() if key not in _DROPPED and not key.startswith("x-")}
        if "$ref" in new:
            new["$ref"] = self._reference(new["$ref"])
        new |= {key: self.convert(new[key]) for key in _ONE if key in new}
        new |= {key: [self.convert(part) for part in new[key]] for key in _MANY if key in new}
        if "properties" in new:
            unsent = {name for name, part in new["properties"].items() if self.resolve(part).get("readOnly")}
            new["properties"] = {n: self.convert(part) for n, part in new["properties"].items() if n not in unsent}
            new["required"] = [name for name in new.get("required", []) if name not in unsent]
        for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if isinstance(new.get(exclusive), bool) and new.pop(exclusive) and bound in new:
                new[exclusive] = new.pop(bound)
        return {"anyOf": [new, {"type": "null"}]} if schema.get("nullable") or schema.get("x-nullable") else new

    def _reference(self, reference: str) -> str:
        if reference not in self._names:
            name = self._names[reference] = f"d{len(self._names)}"
            self.definitions[name] = self.convert(self.flatten({"$ref": reference}))
        return f"#/$defs/{self._names[reference]}"
