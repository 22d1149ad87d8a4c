"""Errors as RFC 9457 problem details, or in OpenAI's form for its clients. Every error is translated here."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from oncue.core.errors import STATUSES, OncueError, explain

MEDIA_TYPE = "application/problem+json"


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


def problem(request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    readable = detail.encode(errors="backslashreplace").decode()
    if request.scope["path"] == "/v1/chat/completions":
        error = {"message": readable, "type": "server_error" if status >= 500 else "invalid_request_error"}
        return JSONResponse({"error": error}, status, headers)
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=readable)
    return Response(body.model_dump_json(), status, headers, MEDIA_TYPE)


def handle_errors(app: FastAPI) -> None:
    for kind in (OncueError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, translate)


async def translate(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return problem(request, error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        unparsed = isinstance(error.body, bytes)
        return problem(
            request, 422, "Send the body as JSON, with Content-Type: application/json." if unparsed else explain(error)
        )
    for kind, status in STATUSES.items():
        if isinstance(error, kind):
            return problem(request, status, str(error), {"Retry-After": "5"} if status == 503 else None)
    return problem(request, 500, "An unexpected error occurred; see the server's log.")
