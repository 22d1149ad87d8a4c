"""A catalog from the imported calls, for a team that has none."""

import json
from collections import defaultdict
from pathlib import Path

from genson import SchemaBuilder

from oncue.storage.log import EventLog

_NOTE = "Every `oncue import` rewrites this file. To edit it, change `inferred:` to `file:` in oncue.yaml."


def infer_catalog(log: EventLog, path: Path) -> int:
    """A parameter is required if every call has it. Returns the number of tools."""
    builders: dict[str, SchemaBuilder] = defaultdict(lambda: SchemaBuilder(schema_uri=None))
    for call in log.imported_calls():
        builders[call.name].add_object(call.parsed())
    tools = [{"name": name, "inputSchema": builders[name].to_schema()} for name in sorted(builders)]
    if tools:
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps({"note": _NOTE, "tools": tools}, indent=1), encoding="utf-8")
        partial.replace(path)
    return len(tools)
