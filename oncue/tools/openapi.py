"""Tools from an OpenAPI 2.0, 3.0 or 3.1 document. Its `servers` and `host` are ignored: hosts come from settings."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from oncue.core.errors import InvalidInput
from oncue.core.messages import Arguments
from oncue.tools import http
from oncue.tools.catalog import Schema, Tool, follow, parse_tool
from oncue.tools.documents import read_document
from oncue.tools.listing import Listing, Offer
from oncue.tools.openapi_requests import FORM, MULTIPART, Operation, Place
from oncue.tools.openapi_schemas import Converter, is_set

_METHODS = ("get", "head", "post", "put", "patch", "delete")
_SEPARATORS = {
    "csv": ",",
    "ssv": " ",
    "tsv": "\t",
    "pipes": "|",
    "multi": None,
    "spaceDelimited": " ",
    "pipeDelimited": "|",
}
_OUR_HEADERS = {
    "host",
    "authorization",
    "cookie",
    "accept",
    "content-type",
    "content-length",
    "idempotency-key",
    "transfer-encoding",
}
_NOT_SCHEMA = ("name", "in", "required", "collectionFormat", "allowEmptyValue")


def is_openapi(document: Any) -> bool:
    return isinstance(document, dict) and ("openapi" in document or "swagger" in document)


def read_openapi(path: Path, base_url: str | None, headers: Mapping[str, str], query: Mapping[str, str]) -> Listing:
    document = read_document(path)
    if not is_openapi(document) or not isinstance(document.get("paths"), dict):
        raise InvalidInput(f"{path} is not an OpenAPI document with paths.")
    if odd := [name for name, value in headers.items() if not f"{name}{value}".isascii()]:
        raise InvalidInput(f"The header {odd[0]} has a character outside ASCII, which cannot be sent.")

    async def invoke(operation: Operation, arguments: Arguments, key: str) -> str:
        return await http.send(operation.request(base_url or "", arguments, {"Idempotency-Key": key, **headers}, query))

    fixed = {("header", name.lower()) for name in {*_OUR_HEADERS, *headers}} | {("query", n.lower()) for n in query}
    listing = Listing()
    for route, item in document["paths"].items():
        try:
            item = follow(document, item) if route.startswith("/") else {}
        except InvalidInput as error:
            listing.skipped.append((route, str(error)))
            continue
        for method in (method for method in _METHODS if isinstance(item.get(method), dict)):
            name = str(item[method].get("operationId") or "_".join(re.findall(r"[^\W_]+", f"{method} {route}")))
            try:
                if any(offer.tool.name == name for offer in listing.offers):
                    raise InvalidInput(f"{method.upper()} {route} has the same name as an earlier operation")
                reader = _Reader(document, Operation(method.upper(), route), fixed)
                tool = reader.tool(name, item[method], item.get("parameters") or [])
            except InvalidInput as error:
                listing.skipped.append((name, str(error)))
            except (KeyError, TypeError, AttributeError, RecursionError) as error:
                listing.skipped.append((name, f"it is malformed ({type(error).__name__}: {error})"))
            else:
                listing.offers.append(
                    Offer(tool, partial(invoke, reader.operation) if base_url else None, tool.read_only)
                )
    return listing


class _Reader:
    """Reads one operation. Its parameters and its body's fields all become arguments of one flat object."""

    def __init__(self, document: Schema, operation: Operation, fixed: set[tuple[str, str]]) -> None:
        self.operation, self._document, self._fixed = operation, document, fixed
        self._schemas = Converter(document)
        self._properties: Schema = {}
        self._required: list[str] = []

    def tool(self, name: str, spec: Schema, shared: list[Any]) -> Tool:
        resolved = [self._schemas.resolve(parameter) for parameter in [*shared, *(spec.get("parameters") or [])]]
        parameters = {(parameter["in"], parameter["name"]): parameter for parameter in resolved}.values()
        consumes = spec.get("consumes") or self._document.get("consumes") or ["application/json"]
        body = self._schemas.resolve(spec.get("requestBody"))
        for parameter in parameters:
            if parameter["in"] == "body":
                body = parameter | {"content": dict.fromkeys(consumes, parameter)}
            elif (parameter["in"], parameter["name"].lower()) not in self._fixed:
                self._parameter(parameter)
            if parameter["in"] == "formData":
                self.operation.media_type = MULTIPART if MULTIPART in consumes and FORM not in consumes else FORM
        if body:
            self._body(body)
        in_path = {place.name for place in self.operation.places.values() if place.where == "path"}
        if unnamed := set(re.findall(r"\{([^}]+)\}", self.operation.path)) - in_path:
            raise InvalidInput(f"its path uses {min(unnamed)}, which it does not declare")
        schema = {
            "type": "object",
            "properties": self._properties,
            "required": self._required,
            "additionalProperties": False,
        }
        return parse_tool(
            {
                "name": name,
                "description": spec.get("summary") or spec.get("description"),
                "inputSchema": schema | ({"$defs": self._schemas.definitions} if self._schemas.definitions else {}),
                "annotations": {"readOnlyHint": self.operation.method in ("GET", "HEAD")},
            }
        )

    def _add(self, place: Place, schema: Any, required: bool) -> None:
        name = f"{place.where}_{place.name}" if place.name in self._properties else place.name
        if name in self._properties:
            raise InvalidInput(f"two of its arguments would be named {name}")
        self.operation.places[name], self._properties[name] = place, schema
        if required:
            self._required.append(name)

    def _parameter(self, parameter: Schema) -> None:
        if parameter.get("type") == "file" and not is_set(parameter.get("required")):
            return
        where = "field" if parameter["in"] == "formData" else parameter["in"]
        if "swagger" in self._document:
            schema = {key: value for key, value in parameter.items() if key not in _NOT_SCHEMA}
            place = Place(where, parameter["name"], _SEPARATORS[parameter.get("collectionFormat", "csv")])
        elif "content" in parameter:
            schema = next(iter(parameter["content"].values())).get("schema", {})
            place = Place(where, parameter["name"], as_json=True)
        else:
            schema, place = parameter.get("schema", {}), _styled(where, parameter["name"], parameter)
        required = where == "path" or is_set(parameter.get("required"))
        keeps_null = required or where == "field" or place.as_json or is_set(parameter.get("allowEmptyValue"))
        self._add(place._replace(optional=not keeps_null), self._schemas.convert(schema), required)

    def _body(self, body: Schema) -> None:
        offered = {
            media.split(";")[0].strip().replace("*/*", "application/json"): s for media, s in body["content"].items()
        }
        usable = [media for media in offered if media.endswith("json")] + [m for m in (FORM, MULTIPART) if m in offered]
        if not usable:
            raise InvalidInput(f"its body is {' or '.join(offered)}, and only JSON and forms can be sent")
        self.operation.media_type = usable[0]
        content, needed = offered[usable[0]], is_set(body.get("required"))
        schema = self._schemas.convert(given := self._schemas.flatten(content.get("schema", {})))
        fields = schema.get("properties", {})
        if not fields and any(map(self._schemas.holds_files, given.get("properties", {}).values())):
            raise InvalidInput("it takes a file")
        styles = content.get("encoding", {})
        self.operation.fields = {name: _styled("field", name, styles.get(name, {})) for name in [*fields, *styles]}
        closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
        if not fields and not needed and closed:  # nothing could go in it
            return None
        if not fields or fields.keys() & self._properties.keys() or schema.keys() & {"allOf", "anyOf", "oneOf"}:
            return self._add(Place("body", "body"), schema, needed)
        self.operation.needs_body = needed
        for name, field in fields.items():
            self._add(self.operation.fields[name], field, name in schema["required"])


def _styled(where: str, name: str, spec: Schema) -> Place:
    style = spec.get("style", "simple" if where in ("path", "header") else "form")
    if style in ("matrix", "label"):
        raise InvalidInput(f"its parameter {name} has the style {style}, which is not supported")
    repeated = style != "simple" and is_set(spec.get("explode", style == "form"))
    return Place(where, name, None if repeated else _SEPARATORS.get(style, ","), deep=style == "deepObject")
