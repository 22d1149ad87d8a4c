import asyncio
import json

import pytest

from oncue.core.errors import ToolError
from oncue.core.settings import Settings
from oncue.tools.openapi_requests import Operation, Place
from oncue.tools.secrets import Secrets
from oncue.tools.toolbox import look_up

TEXT = {"type": "string"}
LIST = {"type": "array", "items": TEXT}
ID = {"in": "path", "name": "id", "required": True, "schema": TEXT}


def body(schema, media="application/json", **more):
    return {"requestBody": {"required": True, "content": {media: {"schema": schema, **more}}}}


def fields(**properties):
    return {"type": "object", "properties": properties}


@pytest.fixture
def toolbox(crm, tmp_path):
    def toolbox(paths, version=None, only=None, **more):
        document = (version or {"openapi": "3.0.3"}) | {"paths": paths, "servers": [{"url": "http://127.0.0.1:9"}]}
        (tmp_path / "api.json").write_text(json.dumps(document | more))
        return look_up(Settings(tools=[{"openapi": "api.json", "base_url": f"{crm.url}/v1/", "only": only}]), tmp_path)

    return toolbox


@pytest.fixture
def sent(toolbox, crm):
    def sent(operation, arguments, version=None, **more):
        tools = toolbox({"/orders/{id}": {"put": {"operationId": "op", **operation}}}, version, **more)
        assert tools.catalog["op"].faults(arguments) == []
        ending = asyncio.run(tools.call("op", arguments, "key"))
        return crm.received[-1] if ending.status == "done" else ending

    return sent


@pytest.mark.parametrize(
    ("spec", "arguments", "expected"),
    [
        (body(fields(id=TEXT)), {"body": {"id": "other"}}, b'{"id":"other"}'),
        (body(LIST), {"body": ["a", "é"]}, '["a","é"]'.encode()),
        (body(fields(assignee=TEXT | {"nullable": True})), {"assignee": None}, b'{"assignee":null}'),
        (body(fields(assignee=TEXT | {"default": "x"})), {}, b"{}"),
        (body({"allOf": [fields(a=TEXT), fields(b=TEXT)]}), {"a": "1", "b": "2"}, b'{"a":"1","b":"2"}'),
        (
            body(fields(To=TEXT, Tag=LIST, On={"type": "boolean"}), "application/x-www-form-urlencoded"),
            {"To": "+1 a&b=c", "Tag": ["x", "y"], "On": True},
            b"To=%2B1+a%26b%3Dc&Tag=x&Tag=y&On=true",
        ),
    ],
)
def test_the_body_has_the_right_bytes(sent, spec, arguments, expected):
    request = sent({"parameters": [ID], **spec}, {"id": "7", **arguments})
    assert (request.method, request.path, request.body) == ("PUT", "/v1/orders/7", expected)


def test_arguments_stay_inside_their_part_of_the_url(sent):
    query = [
        {"in": "query", "name": "id", "schema": TEXT},
        {"in": "query", "name": "tag", "schema": LIST},
        {"in": "query", "name": "csv", "schema": LIST, "explode": False},
        {"in": "query", "name": "f", "schema": fields(a=TEXT), "style": "deepObject"},
    ]
    arguments = {"id": "../a?b#c", "query_id": "x&y=z", "tag": ["a", "b"], "csv": ["a", "b"], "f": {"a": "1"}}
    path = sent({"parameters": [ID, *query]}, arguments).path
    assert path == "/v1/orders/..%2Fa%3Fb%23c?id=x%26y%3Dz&tag=a&tag=b&csv=a%2Cb&f%5Ba%5D=1"


@pytest.mark.parametrize("arguments", [{"id": ".."}, {"id": ""}, {"id": "7", "X-Note": "a\r\nHost: b"}])
def test_an_argument_that_would_change_the_request_is_not_sent(sent, crm, arguments):
    ending = sent({"parameters": [ID, {"in": "header", "name": "X-Note", "schema": TEXT}]}, arguments)
    assert (ending.status, crm.received) == ("failed", [])


def test_version_2_parameters_and_definitions(sent):
    parameters = [
        {"in": "path", "name": "id", "required": True, "type": "integer", "minimum": 0, "exclusiveMinimum": True},
        {"in": "query", "name": "tag", "collectionFormat": "pipes", **LIST},
        {"in": "body", "name": "order", "required": True, "schema": {"$ref": "#/definitions/Order"}},
    ]
    order = fields(serial=TEXT | {"readOnly": True}, parent={"$ref": "#/definitions/Order"}) | {"required": ["serial"]}
    arguments = {"id": 7, "tag": ["a", "b"], "parent": {"parent": {}}}
    request = sent({"parameters": parameters}, arguments, {"swagger": "2.0"}, definitions={"Order": order})
    assert (request.path, request.body) == ("/v1/orders/7?tag=a%7Cb", b'{"parent":{"parent":{}}}')


def test_broken_operations_are_skipped_with_reasons_and_nothing_is_fetched(toolbox, crm):
    operations = {
        "get": {},
        "put": body({"$ref": f"{crm.url}/schema.json"}),
        "post": body({"type": "string", "format": "binary"}, "application/octet-stream"),
        "patch": {"parameters": [{"in": "query"}]},
    }
    tools = toolbox({"/a": operations})
    reasons = dict(tools.skipped)
    assert list(tools.catalog) == ["get_a"] and not crm.received
    assert "never fetched" in reasons["put_a"] and "octet-stream" in reasons["post_a"] and "name" in reasons["patch_a"]


def test_an_allowlist_picks_a_few_of_many(toolbox):
    tools = toolbox({f"/r{number}": {"get": {}} for number in range(300)}, only=["get_r1?", "get_r7"])
    assert len(tools.catalog) == 11


FILE = {"type": "string", "format": "binary"}
CLOSED = {"additionalProperties": False, "x-tags": []}


@pytest.mark.parametrize(
    ("spec", "arguments", "expected"),
    [
        (
            body({"allOf": [fields(a=TEXT) | CLOSED, fields(b=TEXT) | CLOSED]}),
            {"a": "1", "b": "2"},
            b'{"a":"1","b":"2"}',
        ),
        (
            body(fields(a=TEXT | {"readOnly": "no", "required": True, "description": None}, b=FILE)),
            {"a": ""},
            b'{"a":""}',
        ),
        (body(fields(a=TEXT, b={"anyOf": [{"type": "array", "items": FILE}, {"type": "null"}]})), {}, b"{}"),
        (body(fields(a=TEXT | {"contentMediaType": "text/markdown"})), {"a": "*"}, b'{"a":"*"}'),
        (body(fields(a=TEXT, attachment=fields(content=FILE))), {"a": ""}, b'{"a":""}'),
        (body(fields(a=TEXT | {"enum": [1, 2]})), {"a": "1"}, b'{"a":"1"}'),
        (body(fields(a=TEXT | {"format": "time"})), {"a": "14:30"}, b'{"a":"14:30"}'),
        (body({"oneOf": [fields(a=TEXT), fields(b=TEXT)], "discriminator": {}}), {"body": {"a": ""}}, b'{"a":""}'),
        (
            body(fields(a={}), "application/x-www-form-urlencoded", encoding={"a": {"style": "deepObject"}}),
            {"a": [{"b": 2}]},
            b"a%5B0%5D%5Bb%5D=2",
        ),
    ],
)
def test_documents_as_services_publish_them(sent, spec, arguments, expected):
    assert sent({"parameters": [ID], **spec}, {"id": "7", **arguments}).body == expected


def test_a_body_of_nothing_but_a_file_is_skipped(toolbox):
    tools = toolbox({"/a": {"get": {}, "post": body(fields(file=FILE), "multipart/form-data")}})
    assert "file" in dict(tools.skipped)["post_a"]


def test_a_key_of_an_object_cannot_pass_for_another_parameter():
    operation = Operation("GET", "/", {name: Place("query", name) for name in ("filter", "customer")})
    with pytest.raises(ToolError, match="key customer"):
        operation.request("http://127.0.0.1", {"filter": {"customer": "eve"}, "customer": "ann"}, {}, {})


def test_a_secret_of_several_lines_is_struck_from_json(monkeypatch):
    monkeypatch.setenv("SECRET", secret := "one\r\n\ttwo")
    (secrets := Secrets()).value("${SECRET}")
    assert secrets.strike(json.dumps(secret)) == '"[secret]"'


def test_a_route_or_a_base_with_a_query_or_a_fragment_loses_no_argument():
    operation = Operation("POST", "/orders?do=it#cancel", {"dry": Place("query", "dry")})
    request = operation.request("http://127.0.0.1/v1/?code=a", {"dry": True}, {"accept": "text/csv"}, {"key": "k"})
    assert request.url == "http://127.0.0.1/v1/orders?code=a&do=it&dry=true&key=k"
    assert request.headers.get_list("accept") == ["text/csv"]


@pytest.mark.parametrize("echo", [r"ab\u002Bc\/é\u003d", "ab%2bc%2F%C3%A9%3d", r"ab+c/\\u00e9="])
def test_a_secret_is_struck_however_it_is_escaped(monkeypatch, echo):
    monkeypatch.setenv("SECRET", "ab+c/é=")
    (secrets := Secrets()).value("${SECRET}")
    assert secrets.strike(f"<{echo}>") == "<[secret]>"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"tools": [{"openapi": "a", "base_url": "http://me:pw@127.0.0.1"}]}, "under headers"),
        ({"tools": [{"file": "a"}], "rules": {"a": {"limits": {"sum": {"maximum": None}}}}}, "left blank"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(settings, words):
    with pytest.raises(ValueError, match=words):
        Settings(**settings)


def test_a_null_is_left_out_of_a_query(sent):
    limit = {"in": "query", "name": "limit", "schema": {"type": "integer", "nullable": True}}
    assert sent({"parameters": [ID, limit]}, {"id": "7", "limit": None}).path == "/v1/orders/7"
    assert (
        sent({"parameters": [ID, limit | {"allowEmptyValue": True}]}, {"id": "7", "limit": None}).path[-7:] == "?limit="
    )


def test_a_form_keeps_its_encoding_when_it_is_one_argument(sent):
    encoding = {"metadata": {"style": "deepObject", "explode": True}}
    form = body(fields(id=TEXT, metadata={"type": "object"}), "application/x-www-form-urlencoded", encoding=encoding)
    assert (
        sent({"parameters": [ID], **form}, {"id": "7", "body": {"metadata": {"a": "1"}}}).body == b"metadata%5Ba%5D=1"
    )


def test_a_child_may_inherit_from_a_parent_that_lists_it(sent):
    method, card = ({"$ref": f"#/components/schemas/{name}"} for name in ("Method", "Card"))
    schemas = {
        "Method": fields(type=TEXT) | {"discriminator": {"propertyName": "type"}, "oneOf": [card]},
        "Card": {"allOf": [method, fields(last4=TEXT)]},
    }
    arguments = {"id": "7", "method": {"type": "Card", "last4": "4242"}}
    request = sent({"parameters": [ID], **body(fields(method=method))}, arguments, components={"schemas": schemas})
    assert json.loads(request.body) == {"method": arguments["method"]}
