"""From a call's arguments to the HTTP request that an OpenAPI operation describes."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

import httpx2

from oncue.core.errors import ToolError
from oncue.core.messages import Arguments

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"


class Place(NamedTuple):
    """Where one argument goes."""

    where: str  # path, query, header, cookie, field (of the body) or body (all of it)
    name: str
    separator: str | None = None  # between a list's items; None repeats the name
    deep: bool = False  # an object is written name[key]=value
    as_json: bool = False
    optional: bool = False  # a null leaves it out, since outside a body it would be sent as an empty text


@dataclass
class Operation:
    method: str
    path: str
    places: dict[str, Place] = field(default_factory=dict)
    media_type: str | None = None
    needs_body: bool = False
    fields: dict[str, Place] = field(default_factory=dict)  # of the body, even where it is one argument

    def request(
        self, base_url: str, arguments: Arguments, headers: Mapping[str, str], query: Mapping[str, str]
    ) -> httpx2.Request:
        given = [(self.places[name], value) for name, value in arguments.items()]

        def pairs(where: str) -> list[tuple[str, str]]:
            found = [(place, pair) for place, value in given if place.where == where for pair in _pairs(place, value)]
            names = {place.name for place in self.places.values() if place.where == where}
            if clash := next((name for place, (name, _) in found if name != place.name and name in names), None):
                raise ToolError(f"An object argument has the key {clash}, which would pass for that parameter.")
            return [pair for _, pair in found]

        segments = {name: quote(text, safe=",") for name, text in pairs("path")}
        path = re.sub(r"\{([^}]+)\}", lambda match: segments.get(match[1], ""), self.path)
        if "" in segments.values() or {".", ".."} & set(path.split("/")):
            raise ToolError("A path argument is empty, '.' or '..', which would name another resource.")
        sent = dict(pairs("header"))
        if cookies := pairs("cookie"):
            sent["Cookie"] = "; ".join(f"{name}={quote(text, safe='')}" for name, text in cookies)
        if not all(text.isascii() and text.isprintable() for text in sent.values()):
            raise ToolError("A header argument holds a line break or a character outside ASCII.")
        body = {place.name: value for place, value in given if place.where == "field"}
        whole = next((value for place, value in given if place.where == "body"), body)
        content: dict[str, Any] = {}
        if self.needs_body or any(place.where in ("field", "body") for place, _ in given):
            fields = pairs("field") or self._form_of(whole)
            if self.media_type == MULTIPART:
                content["files"] = [(name, (None, text)) for name, text in fields]
            else:
                sent["Content-Type"] = self.media_type or ""
                content["content"] = urlencode(fields) if self.media_type == FORM else _json(whole)
        search = urlencode(
            [pair for pair in pairs("query") if pair[0] not in query] + [*query.items()], quote_via=quote
        )
        base, route = urlsplit(base_url), urlsplit(f"//host{path}")  # a fragment only tells operations apart
        search = "&".join(filter(None, (base.query, route.query, search)))
        url = base._replace(path=base.path.rstrip("/") + route.path, query=search, fragment="").geturl()
        merged = httpx2.Headers({"Accept": "application/json, */*;q=0.5"})
        for more in (sent, headers):
            merged.update(more)
        return httpx2.Request(self.method, url, headers=merged, **content)

    def _form_of(self, body: Any) -> list[tuple[str, str]]:
        if not isinstance(body, dict):
            return list(_pairs(Place("body", "body"), body))
        return [pair for name, one in body.items() for pair in _pairs(self.fields.get(name, Place("field", name)), one)]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else _json(value)


def _pairs(place: Place, value: Any) -> Iterator[tuple[str, str]]:
    if value is None and place.optional:
        return
    if place.as_json:
        yield place.name, _json(value)
    elif isinstance(value, dict | list) and place.deep:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _pairs(place._replace(name=f"{place.name}[{key}]"), item)
    elif isinstance(value, dict) and place.separator is None and place.where != "field":
        for key, item in value.items():
            yield from _pairs(place._replace(where="field", name=key), item)
    elif isinstance(value, dict) and place.separator:
        yield place.name, place.separator.join(_text(part) for pair in value.items() for part in pair)
    elif isinstance(value, list) and place.separator:
        yield place.name, place.separator.join(map(_text, value))
    else:
        yield from ((place.name, _text(item)) for item in (value if isinstance(value, list) else [value]))
