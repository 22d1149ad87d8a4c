"""The server."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any, cast

from fastapi import FastAPI, Request
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp
from mcp.server.transport_security import TransportSecuritySettings
from starlette.routing import Route

from oncue.api import completions, conversations, operations
from oncue.api.door import Door, Keyring
from oncue.api.mcp import mcp_server
from oncue.api.problems import handle_errors
from oncue.runtime.assembly import Runtime


def create_app(runtime: Runtime, admin_key: str = "") -> FastAPI:
    keyring = Keyring(runtime.project.keys, admin_key)
    mcp = mcp_server(runtime.conversations, lambda context: cast(Request, context.request_context.request).user)
    # The Host check is against DNS rebinding, which gains nothing where every request needs a key.
    mcp.streamable_http_app(transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with runtime.running(), mcp.session_manager.run():
            yield

    app = FastAPI(title="Oncue", version=version("oncue"), lifespan=lifespan, redoc_url=None)
    app.add_middleware(Door, keyring=keyring)
    handle_errors(app)
    app.include_router(conversations.routes(runtime, keyring))
    app.include_router(completions.routes(runtime.agent_mode))
    app.include_router(operations.routes(runtime))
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
