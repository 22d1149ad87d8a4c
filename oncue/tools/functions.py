"""Tools from the public, typed functions of a Python module."""

import asyncio
import inspect
import json
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_json

from oncue.core.errors import InvalidInput
from oncue.core.messages import Arguments
from oncue.tools.catalog import parse_tool
from oncue.tools.listing import Listing, Offer


def read_functions(name: str, home: Path) -> Listing:
    try:
        module = _from_file(home / name) if name.endswith(".py") else import_module(name)
    except Exception as error:
        raise InvalidInput(f"Cannot import {name}: {type(error).__name__}: {error}") from error
    listing = Listing()
    for public, function in inspect.getmembers(module, inspect.isfunction):
        if function.__module__ == module.__name__ and not public.startswith("_"):
            try:
                listing.offers.append(_offer(public, function))
            except (InvalidInput, PydanticUserError) as error:
                listing.skipped.append((public, str(error).splitlines()[0]))
    return listing


def _from_file(path: Path) -> ModuleType:
    spec = spec_from_file_location(f"oncue_tools_{path.stem}", path)
    assert spec and spec.loader  # both exist for any name that ends in .py
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.append(str(path.parent))  # for its own imports
    spec.loader.exec_module(module)
    return module


def _offer(name: str, function: Callable[..., Any]) -> Offer:
    for parameter in inspect.signature(function).parameters.values():
        named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if not named or parameter.annotation is parameter.empty:
            raise InvalidInput(f"its parameter {parameter.name} needs a type, and must be passable by name")
    adapter: TypeAdapter[Any] = TypeAdapter(cast(Any, function))
    tool = parse_tool({"name": name, "description": inspect.getdoc(function), "inputSchema": adapter.json_schema()})
    defaults = {key: schema["default"] for key, schema in tool.parameters.items() if "default" in schema}
    return Offer(tool, partial(_invoke, adapter), defaults=defaults)


async def _invoke(adapter: TypeAdapter[Any], arguments: Arguments, _: str) -> str:
    """Validating arguments against a function is what calls it."""
    result = await asyncio.to_thread(adapter.validate_json, json.dumps(arguments))
    result = await result if inspect.isawaitable(result) else result
    return result if isinstance(result, str) else to_json(result, fallback=str).decode()
