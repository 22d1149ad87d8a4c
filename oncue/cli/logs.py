"""Logs, as text or JSON. They give an exception's type and place, and never its message, which may quote a user."""

import logging
import traceback
from typing import Any


class _Discreet(logging.Formatter):
    def formatException(self, caught: Any) -> str:
        return f"{''.join(traceback.format_tb(caught[2]))}{type(caught[1]).__name__}"


def configure(format: str = "text") -> None:
    formatter: logging.Formatter = _Discreet("%(levelname)s:     %(message)s")
    if format == "json":
        from pythonjsonlogger.json import JsonFormatter

        class Json(_Discreet, JsonFormatter):
            format = JsonFormatter.format

        names = {"levelname": "level", "name": "logger"}
        formatter = Json("%(levelname)s %(name)s %(message)s", rename_fields=names, timestamp=True)
    (handler := logging.StreamHandler()).setFormatter(formatter)
    logging.basicConfig(handlers=[handler], force=True)
    for name in ("oncue", "uvicorn"):
        logging.getLogger(name).setLevel(logging.INFO)
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # on a CPU it asks for a kernel that we switch off
