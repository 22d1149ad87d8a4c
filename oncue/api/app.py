"""The server."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from oncue.api.conversations import routes
from oncue.api.door import Door
from oncue.api.problems import handle_errors
from oncue.runtime.serving import Serving
from oncue.runtime.turns import Conversations
from oncue.storage.project import Project


def create_app(
    project: Project, keys: Mapping[str, str], *, shadow: bool = False, serving: Serving | None = None
) -> FastAPI:
    """`keys` maps the digest of each valid key to its name."""
    serving = serving or Serving()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await serving.refresh(project)
        follower = asyncio.create_task(serving.follow(project))
        yield
        follower.cancel()
        if serving.policy:
            await serving.policy.retire()

    app = FastAPI(title="Oncue", version=version("oncue"), lifespan=lifespan, redoc_url=None)
    app.add_middleware(Door, keys=keys)
    handle_errors(app)
    seconds = project.settings.serve.decision_seconds
    app.include_router(
        routes(Conversations(project.log, project.catalog, serving, decision_seconds=seconds, shadow=shadow))
    )

    @app.get("/healthz", openapi_extra={"security": []})
    async def health() -> dict[str, str]:
        """The process is alive."""
        return {"status": "ok"}

    @app.get("/readyz", openapi_extra={"security": []})
    def readiness() -> dict[str, str | None]:
        """Messages can be stored, and the promoted adapter, if there is one, is loaded."""
        project.log.check()
        serving.check(project)
        return {"status": "ready", "policy": serving.policy.version if serving.policy else None}

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """Prometheus metrics."""
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    def openapi(build: Callable[[], dict[str, Any]] = app.openapi) -> dict[str, Any]:
        schema = build()  # the door is middleware, so FastAPI does not know of it
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        return schema | {"security": [{"key": []}]}

    app.openapi = openapi  # type: ignore[method-assign]
    return app
