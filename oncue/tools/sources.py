"""From an entry under `tools:` to a source, and from an argument of `oncue init --tools` to such an entry."""

import os
import shlex
from pathlib import Path
from typing import Any

from oncue.core import settings
from oncue.core.errors import InvalidInput, NotFound
from oncue.tools.catalog import read_tools
from oncue.tools.documents import read_document
from oncue.tools.functions import read_functions
from oncue.tools.listing import Fixed, Listing, Offer, Source
from oncue.tools.openapi import is_openapi, read_openapi
from oncue.tools.secrets import Secrets
from oncue.tools.subagent import read_subagent


def open_source(entry: settings.ToolSource, home: Path, secrets: Secrets) -> tuple[str, Source]:
    """The source, and a name for it in messages."""
    match entry:
        case settings.FileSource():
            return entry.file, Fixed(Listing([Offer(tool) for tool in read_tools(home / entry.file)]))
        case settings.InferredSource():
            if not (home / entry.inferred).exists():
                raise NotFound("No tools have been inferred yet. Run `oncue import` on conversations that hold calls.")
            return open_source(settings.FileSource(file=entry.inferred), home, secrets)
        case settings.OpenApiSource():
            headers, query = secrets.expand(entry.headers), secrets.expand(entry.query)
            return entry.openapi, Fixed(read_openapi(home / entry.openapi, entry.base_url, headers, query))
        case settings.PythonSource():
            return entry.python, Fixed(read_functions(entry.python, home))
        case settings.AgentSource():
            return entry.base_url, Fixed(read_subagent(entry, secrets.expand(entry.headers)))
        case settings.McpSource():
            from oncue.tools.mcp import McpServer  # the SDK is slow to import

            name = entry.mcp if isinstance(entry.mcp, str) else shlex.join(entry.mcp)
            return name, McpServer(entry.mcp, secrets.expand(entry.headers), secrets.expand(entry.env), home)


def describe(given: str, home: Path, base_url: str | None) -> dict[str, Any]:
    if given.startswith(("http://", "https://")):
        return {"mcp": given}
    if given.startswith("stdio:"):
        try:
            return {"mcp": shlex.split(given.removeprefix("stdio:"))}
        except ValueError as error:
            raise InvalidInput(f"Cannot read the command in {given!r}: {error}.") from None
    path = Path(os.path.abspath(given))  # noqa: PTH100 - a link stays a link
    name = str(path.relative_to(home) if path.is_relative_to(home) else path)
    if path.suffix == ".py":
        return {"python": name}
    return {"openapi": name, "base_url": base_url} if is_openapi(read_document(path)) else {"file": name}
