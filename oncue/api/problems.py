"""Errors as RFC 9457 problem details. Every error is translated here."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from oncue.core.errors import Conflict, Forbidden, InvalidInput, NotFound, OncueError, Unavailable, explain

MEDIA_TYPE = "application/problem+json"
_STATUSES = {InvalidInput: 422, Forbidden: 403, NotFound: 404, Conflict: 409, Unavailable: 503}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    readable = detail.encode(errors="backslashreplace").decode()
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=readable)
    return Response(body.model_dump_json(), status, headers, MEDIA_TYPE)


def handle_errors(app: FastAPI) -> None:
    for kind in (OncueError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, translate)


async def translate(_: Request | None, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        unparsed = isinstance(error.body, bytes)
        return problem(
            422, "Send the body as JSON, with Content-Type: application/json." if unparsed else explain(error)
        )
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return problem(status, str(error), {"Retry-After": "5"} if status == 503 else None)
    return problem(500, "An unexpected error occurred; see the server's log.")
