"""Every error that Oncue raises on purpose. The message gives the cause and, where there is one, the remedy."""

from collections.abc import Sequence
from typing import Any, Protocol


class OncueError(Exception):
    """A failure that the user can understand from its message alone."""


class InvalidInput(OncueError):
    """A file, setting or request that cannot be used as it is."""


class NotFound(OncueError):
    """No such conversation, action or adapter."""


class Forbidden(OncueError):
    """The key lacks the role that this needs."""


class Conflict(OncueError):
    """The request is well formed, but the current state forbids it."""


class Unavailable(OncueError):
    """The database or the model cannot do the work now."""


class Down(Unavailable):
    """A vLLM replica does not answer. Another may do better."""


class Damaged(Unavailable):
    """An adapter's or a database's files cannot be used, and will not be usable later."""


class TooLarge(InvalidInput):
    """It is past one of the limits on size."""


class ToolError(OncueError):
    """A tool call failed and changed nothing. Raise it in a Python tool; its message becomes the result."""


STATUSES: dict[type[OncueError], int] = {
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    TooLarge: 413,
    InvalidInput: 422,
    Unavailable: 503,
}


class _Invalid(Protocol):
    """A validation error of Pydantic's or of FastAPI's."""

    def errors(self) -> Sequence[Any]: ...


def explain(error: _Invalid) -> str:
    """Name each faulty field, without echoing the input: it may be a customer's text."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg'].removeprefix('Value error, ')}".removeprefix(": ")
        for problem in error.errors()[:5]
    )
