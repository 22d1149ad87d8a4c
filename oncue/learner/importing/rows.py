"""What one row of a CSV of messages, or of CRM actions, says."""

import json
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from oncue.core.errors import InvalidInput
from oncue.core.messages import Arguments
from oncue.learner.importing.cells import EMPTY, Moments, Numbers, Unclear, as_id, filled, from_json, intact, typed
from oncue.learner.importing.mapping import Mapping
from oncue.learner.importing.sheets import Sheet, plain
from oncue.tools.catalog import Catalog

ACTION = "action"


class Content(NamedTuple):
    role: str  # a speaker's, or `ACTION`
    body: str  # the text, or the tool and its arguments as JSON
    extra: str  # a message's customer, or an action's result


Reader = Callable[[list[str]], Content | None]


def message_reader(sheet: Sheet, mapping: Mapping) -> Reader:
    speakers, columns = mapping.speakers(), sheet.columns
    role_of = cache(lambda name: speakers.get(plain(name)) or speakers.get("*"))

    def read(cells: list[str]) -> Content | None:
        if not (role := role_of(name := cells[columns["role"]])):
            raise InvalidInput(f"the role {name[:40]!r} is not known; list it under `roles` in the mapping")
        text, customer = cells[columns["text"]], cells[columns["customer"]] if "customer" in columns else ""
        return None if text in EMPTY or role == "skip" else Content(role, text, as_id(filled(customer)))

    return read


def action_reader(sheet: Sheet, mapping: Mapping, catalog: Catalog) -> Reader:
    columns = sheet.columns
    tools = {plain(name): name for name in catalog} | {plain(name): tool for name, tool in mapping.tools.items()}
    mapped = {field.partition(".")[2]: place for field, place in columns.items() if "." in field}
    rest = {name: place for place, name in enumerate(sheet.headings) if name and place not in columns.values()}
    parameters = {plain(name) for tool in catalog.values() for name in tool.parameters}
    if catalog and (unknown := [name for name in mapped if plain(name) not in parameters]):
        raise InvalidInput(f"The mapping names the argument {unknown[0]!r}, which no tool in the catalog has.")
    sheet.check_unique(place for name, place in rest.items() if plain(name) in parameters or not (catalog or mapped))
    by_name = {plain(name): place for name, place in (rest | mapped).items()}
    guessed = {
        plain(sheet.headings[columns[field]]): field
        for field in ("time", "result")
        if field in columns and getattr(mapping.actions, field) is None
    }

    @cache
    def readers(place: int) -> tuple[Numbers, Moments]:
        return Numbers(sheet.column(place), mapping.decimal), Moments(sheet.column(place), mapping.dates)

    @cache
    def is_floated(place: int) -> bool:
        """Whether whole numbers were saved with .0. If all are short, they may be versions."""
        texts = [text for text in sheet.column(place) if text not in EMPTY]
        fractions = any("." in text and as_id(text) == text for text in texts)
        is_id = plain(sheet.headings[place]).endswith("id")
        return not fractions and any(as_id(text) != text and (is_id or len(text) > 4) for text in texts)

    @cache
    def places(tool: str) -> dict[str, int]:
        if tool not in catalog:
            return mapped or rest
        for name in catalog[tool].parameters:
            if (field := guessed.get(plain(name))) and plain(name) not in by_name:
                raise Unclear(
                    f"the column {name} may be the action's {field}, or an argument of {tool}; "
                    f"name the action's `{field}` in the mapping, or that column under `arguments`"
                )
        found = {name: by_name[plain(name)] for name in catalog[tool].parameters if plain(name) in by_name}
        thread = plain(sheet.headings[columns["conversation"]])
        found = {name: columns["conversation"] for name in catalog[tool].required if plain(name) == thread} | found
        if lacking := sorted(catalog[tool].required - found.keys()):
            raise Unclear(f"no column holds the {lacking[0]} of {tool}; name it under `arguments` in the mapping")
        return found

    def arguments(tool: str, cells: list[str]) -> Arguments:
        if "arguments" in columns:
            found: Arguments = from_json(filled(cells[columns["arguments"]]) or "{}")
            return found
        given = {name: place for name, place in places(tool).items() if cells[place] not in EMPTY}
        texts = {name: as_id(cells[at]) if is_floated(at) else cells[at] for name, at in given.items()}
        if tool not in catalog:
            return {name: intact(text) for name, text in texts.items()}
        return {name: typed(texts[name], catalog[tool].parts(name), *readers(at)) for name, at in given.items()}

    def read(cells: list[str]) -> Content:
        if not (name := filled(cells[columns["tool"]])):
            raise InvalidInput(f"its {sheet.headings[columns['tool']]} is empty")
        tool = tools.setdefault(plain(name), name)
        result = cells[columns["result"]] if "result" in columns else ""
        return Content(ACTION, json.dumps([tool, arguments(tool, cells)]), filled(result))

    return read
