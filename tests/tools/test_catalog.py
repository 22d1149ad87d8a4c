import json

import pytest
import yaml

from oncue.core.errors import InvalidInput
from oncue.core.settings import Settings
from oncue.tools.toolbox import look_up

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
MCP = {"name": "löschen", "description": "Delete.", "inputSchema": SCHEMA}
OPENAI = {"name": "löschen", "description": "Delete.", "parameters": SCHEMA}


def read(tmp_path, document, name="tools.json", dump=json.dumps, encoding="utf-8"):
    (tmp_path / name).write_text(dump(document), encoding=encoding)
    return look_up(Settings(tools=[{"file": name}]), tmp_path).catalog


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "dump"), [("t.JSON", json.dumps), ("t.yaml", yaml.safe_dump)])
@pytest.mark.parametrize(
    "document",
    [
        {"tools": [MCP]},
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [MCP]}},
        [{"type": "function", "function": OPENAI}],
        [{"type": "function", **OPENAI}],
    ],
)
def test_every_form_gives_the_same_tool(tmp_path, document, name, dump, encoding):
    (tool,) = read(tmp_path, document, name, dump, encoding).values()
    assert (tool.name, tool.description, tool.input_schema, tool.read_only) == ("löschen", "Delete.", SCHEMA, False)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"tools": []}, "lists no tools"),
        ([{"description": "x"}], "tool 1: it has no name"),
        ([MCP, MCP | {"description": "Other."}], "two tools named"),
        ([MCP | {"inputSchema": {"properties": {"id": {"type": "text"}}}}], r"not valid at \$.properties.id.type"),
        ([MCP | {"inputSchema": {"properties": {"id": {"$ref": "http://127.0.0.1:9/s"}}}}], "never fetched"),
        ([MCP | {"inputSchema": {"properties": {"id": {"$ref": "#/$defs/gone"}}}}], "leads nowhere"),
        ([MCP | {"inputSchema": {"properties": {"id": {"$ref": "#/properties/id"}}}}], "only to itself"),
    ],
)
def test_a_bad_catalog_names_the_cause(tmp_path, document, message):
    with pytest.raises(InvalidInput, match=message):
        read(tmp_path, document)


def test_parameters_are_found_in_the_parts_of_a_schema(tmp_path):
    parts = {"allOf": [SCHEMA], "oneOf": [{"properties": {"at": {"type": "string", "format": "date-time"}}}]}
    (tool,) = read(tmp_path, [MCP | {"inputSchema": parts}]).values()
    assert (list(tool.parameters), tool.required) == (["id", "at"], {"id"})
    assert tool.faults({"id": "1", "at": "soon"}) and not tool.faults({"id": "1", "at": "2027-03-04T10:00"})


def test_a_json_key_given_twice_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="'name' appears twice"):
        read(tmp_path, '[{"name": "refund", "name": "cancel", "inputSchema": {}}]', "t.json", str)


def test_yaml_scalars_stay_what_they_look_like(tmp_path):
    text = (
        "[{name: t, parameters: {properties: {x: {enum: [NO, on, '1', 10:30, 2024-01-31, 007, 7, 1e-3, true, null]}}}}]"
    )
    (tool,) = read(tmp_path, text, "t.yaml", str).values()
    assert tool.parameters["x"]["enum"] == ["NO", "on", "1", "10:30", "2024-01-31", "007", 7, 0.001, True, None]


@pytest.mark.parametrize("entry", [{"parameters": SCHEMA["properties"]}, {"schema": SCHEMA}, {"arguments": SCHEMA}])
def test_parameters_in_the_wrong_place_are_not_dropped(tmp_path, entry):
    with pytest.raises(InvalidInput, match="belongs under"):
        read(tmp_path, [{"name": "a", **entry}])


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"limits": {"id": {"maxItems": 2}}}, "only the type array"),
        ({"limits": {"id": {"enum": [70413]}}}, "70413 in its enum"),
        ({"limits": {"id": {"minimum": 2, "maximum": 1}}}, "above its maximum"),
        ({"requires": ["löschen"]}, "löschen requires löschen"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(tmp_path, rule, words):
    read(tmp_path, [MCP])
    with pytest.raises(InvalidInput, match=words):
        look_up(Settings(tools=[{"file": "tools.json"}], rules={"löschen": rule}), tmp_path)


def test_a_price_is_a_multiple_of_a_cent(tmp_path):
    tool = read(tmp_path, [{"name": "a", "parameters": {"properties": {"sum": {"multipleOf": 0.01}}}}])["a"]
    assert [bool(tool.faults({"sum": price})) for price in (19.99, 0.07, 1e300, 19.995)] == [False, False, False, True]


@pytest.mark.parametrize("combiner", ["anyOf", "oneOf"])
def test_a_limit_is_checked_against_a_type_behind_a_reference(tmp_path, combiner):
    count = {combiner: [{"$ref": "#/$defs/count"}, {"type": "null"}]}
    read(tmp_path, [{"name": "a", "parameters": {"properties": {"n": count}, "$defs": {"count": {"type": "integer"}}}}])
    with pytest.raises(InvalidInput, match="integer or null"):
        look_up(Settings(tools=[{"file": "tools.json"}], rules={"a": {"limits": {"n": {"maxLength": 2}}}}), tmp_path)


def test_a_schema_that_is_combined_from_itself_is_refused(tmp_path):
    loop = {"$ref": "#/$defs/a"}
    with pytest.raises(InvalidInput, match="combined from itself"):
        read(tmp_path, [{"name": "a", "parameters": {"properties": {"x": loop}, "$defs": {"a": {"anyOf": [loop]}}}}])
