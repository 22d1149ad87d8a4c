"""The web console: static files that call the public API. The key stays in the tab, so no cookie can act for anyone."""

import secrets
import time
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from oncue.core.access import Role
from oncue.core.errors import Forbidden

_FILES = Path(__file__).with_name("static")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
_TICKET_SECONDS = 3600


class Identity(BaseModel):
    name: str
    roles: list[Role]
    overview: bool = Field(description="Whether it may see figures and timelines across conversations.")
    demo: dict[str, Any] | None


class Ticket(BaseModel):
    ticket: str = Field(max_length=100)


class Tickets:
    """A link can sign its first visitor in. What stays in the browser's history is then worth nothing."""

    def __init__(self) -> None:
        self._keys: dict[str, tuple[str, float]] = {}

    def issue(self, key: str) -> str:
        self._keys[ticket := secrets.token_urlsafe(24)] = key, time.monotonic() + _TICKET_SECONDS
        return ticket

    def redeem(self, ticket: str) -> str:
        key, expires = self._keys.pop(ticket, ("", 0))
        if time.monotonic() > expires:
            raise Forbidden("This link has been used or has expired. Sign in with a key.")
        return key


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def routes(tickets: Tickets, demo: dict[str, Any] | None) -> tuple[APIRouter, Mount]:
    router, files = APIRouter(), _Files(directory=_FILES)

    @router.get("/", include_in_schema=False)
    async def console(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)

    @router.post("/console/ticket", include_in_schema=False)
    async def redeem(body: Ticket) -> dict[str, str]:
        return {"key": tickets.redeem(body.ticket)}

    @router.get("/v1/me")
    async def identify(request: Request) -> Identity:
        caller = request.user
        return Identity(
            name=caller.name, roles=[role for role in Role if caller.has(role)], overview=caller.oversees, demo=demo
        )

    return router, Mount("/console", files, name="console")
