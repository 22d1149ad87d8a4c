"""Tools from the public, typed functions of a Python module."""

import inspect
import json
import sys
from collections.abc import Callable
from functools import partial, wraps
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from anyio import CapacityLimiter, to_thread
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_json

from oncue.core.errors import InvalidInput, ToolError, explain
from oncue.core.messages import Arguments
from oncue.tools.catalog import parse_tool
from oncue.tools.listing import Listing, Offer


def load_module(name: str, home: Path) -> ModuleType:
    """By its name, or from a file in the project."""
    try:
        return _from_file(home / name) if name.endswith(".py") else import_module(name)
    except (Exception, SystemExit) as error:
        raise InvalidInput(f"Cannot import {name}: {type(error).__name__}: {error}") from error


def read_functions(name: str, home: Path) -> Listing:
    module, listing = load_module(name, home), Listing()
    for public, function in inspect.getmembers(module, _is_function):
        if function.__module__ == module.__name__ and not public.startswith("_"):
            try:
                listing.offers.append(_offer(public, function))
            except (InvalidInput, PydanticUserError) as error:
                listing.skipped.append((public, str(error).splitlines()[0]))
    return listing


def _is_function(member: object) -> bool:
    """Also behind a decorator such as `cache`, but one of those with no parameters only holds a client or a token."""
    wrapped = inspect.getattr_static(member, "__wrapped__", None)
    return inspect.isfunction(member) or (inspect.isfunction(wrapped) and bool(inspect.signature(wrapped).parameters))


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

    @wraps(function)
    def collect(**arguments: Any) -> Arguments:
        return arguments

    adapter: TypeAdapter[Arguments] = TypeAdapter(cast(Any, collect))
    tool = parse_tool({"name": name, "description": inspect.getdoc(function), "inputSchema": adapter.json_schema()})
    defaults = {key: schema["default"] for key, schema in tool.parameters.items() if "default" in schema}
    invalid = {fault.path[0] for fault in tool.faults(defaults) if fault.path}  # as in `text: str = None`

    async def invoke(arguments: Arguments, _: str) -> str:
        try:
            call = partial(function, **adapter.validate_json(json.dumps(arguments)))
        except ValidationError as error:
            raise ToolError(explain(error)) from None
        # A thread of its own: a function that hangs must not use up those that the database needs.
        result = await to_thread.run_sync(call, abandon_on_cancel=True, limiter=CapacityLimiter(1))
        result = await result if inspect.isawaitable(result) else result
        return result if isinstance(result, str) else to_json(result, fallback=str).decode()

    return Offer(tool, invoke, defaults={key: value for key, value in defaults.items() if key not in invalid})
