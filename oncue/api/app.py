"""The server."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any, cast

from fastapi import FastAPI, Request
from fastapi.telemetry import TelemetryConfig
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp
from mcp.server.transport_security import TransportSecuritySettings
from starlette.routing import Route

from oncue.api import completions, console, conversations, learning, operations, review
from oncue.api.door import Door, Keyring
from oncue.api.express import Express
from oncue.api.mcp import mcp_server
from oncue.api.problems import MEDIA_TYPE, Problem, handle_errors
from oncue.runtime.assembly import Runtime


def create_app(
    runtime: Runtime, admin_key: str = "", tickets: console.Tickets | None = None, demo: dict[str, Any] | None = None
) -> FastAPI:
    keyring = Keyring(runtime.project.keys, admin_key)
    mcp = mcp_server(runtime.conversations, lambda context: cast(Request, context.request_context.request).user)
    # The Host check is against DNS rebinding, which gains nothing where every request needs a key.
    mcp.streamable_http_app(transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with runtime.running(), mcp.session_manager.run():
            yield

    # Traces go out only if OTEL_EXPORTER_OTLP_ENDPOINT is set. FastAPI's own logs would quote what callers sent.
    telemetry: TelemetryConfig = {"auto_configure": True, "logs": False, "metrics": False, "operation_spans": False}
    telemetry["tracing"] = any(name.startswith("OTEL_") for name in os.environ)  # or it looks again at each request
    failure = {"description": "Problem details", "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}
    about: dict[str, Any] = {
        "title": "Oncue",
        "version": version("oncue"),
        "responses": {"4XX": failure, "5XX": failure},
    }
    app = FastAPI(**about, lifespan=lifespan, redoc_url=None, telemetry=telemetry)
    app.add_middleware(Express, conversations=runtime.conversations)
    app.add_middleware(Door, keyring=keyring, settings=runtime.project.settings.serve)
    handle_errors(app)
    app.include_router(conversations.routes(runtime, keyring))
    app.include_router(completions.routes(runtime.agent_mode))
    app.include_router(operations.routes(runtime))
    app.include_router(review.routes(runtime, keyring))
    app.include_router(learning.routes(runtime))
    pages, files = console.routes(tickets or console.Tickets(), demo)
    app.include_router(pages)
    app.router.routes.append(files)
    # Both spellings are routes, since not every client follows a redirect.
    app.router.routes += [
        Route(path, StreamableHTTPASGIApp(mcp.session_manager), name="mcp") for path in ("/mcp", "/mcp/")
    ]

    def openapi(build: Callable[[], dict[str, Any]] = app.openapi) -> dict[str, Any]:
        schema = build()  # the door is middleware, so FastAPI does not know of it
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        return schema | {"security": [{"key": []}]}

    app.openapi = openapi  # type: ignore[method-assign]
    return app
