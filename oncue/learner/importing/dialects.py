"""From a record in OpenAI's, Anthropic's, ShareGPT's or ABCD's form to a transcript of OpenAI messages."""

import json
import re
from collections.abc import Iterator
from typing import Any

from oncue.core.errors import InvalidInput
from oncue.learner.importing.cells import Moments, Numbers, typed
from oncue.learner.importing.transcript import Transcript, call_message, result_message, tool_call
from oncue.tools.catalog import Catalog

Record = dict[str, Any]

_TURNS = ("messages", "conversations", "conversation", "original")
_ROLES = {"human": "user", "customer": "user", "observation": "tool", "function_response": "tool"}
_ROLES |= dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model", "agent"), "assistant")
_TAGGED_CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)
_UNSPOKEN = ("tool_use", "tool_result", "thinking", "redacted_thinking")
_PLAIN = {"user", "assistant", "system", "tool"}


def records(value: Any) -> list[Any]:
    """The conversations in a JSON value: it is one, or a list of them, or an object around such lists."""
    if isinstance(value, dict) and not _is_conversation(value):
        lists = [part for part in value.values() if isinstance(part, list) and any(map(_is_conversation, part))]
        return [record for part in lists for record in part] or [value]
    if isinstance(value, list):
        return value if not value or any(map(_is_conversation, value)) else [{"messages": value}]
    return [value]


def transcript_of(record: Any, catalog: Catalog) -> Transcript:
    if not isinstance(record, dict):
        raise InvalidInput('a conversation must be an object, such as {"messages": [...]}')
    record = {key: value for key, value in _any_case(record).items() if value not in ("", None)}
    fields = {
        "id": _first(record, "id", "conversation_id", "convo_id"),
        "started_at": _moment(record.get("started_at")),
        "customer": record.get("customer", group if isinstance(group := record.get("group"), str | int) else None),
        "outcome": outcome if isinstance(outcome := record.get("outcome"), int | float) and 0 <= outcome <= 1 else None,
    }
    turns = _abcd(record, catalog) if "original" in record and "messages" not in record else _first(record, *_TURNS)
    if isinstance(turns, list):
        system = [{"role": "system", "content": record["system"]}] if "system" in record else []
        turns = system + list(_messages(turns))
    return Transcript.of(fields if turns is None else fields | {"messages": turns})


def _is_conversation(value: Any) -> bool:
    turns = _first(_any_case(value), *_TURNS) if isinstance(value, dict) else None
    return isinstance(turns, list) and not any(map(_is_conversation, turns[:1]))


def _any_case(record: Record) -> Record:
    return {str(key).strip().lower(): value for key, value in record.items()}


def _first(record: Record, *keys: str) -> Any:
    return next((record[key] for key in keys if key in record), None)


def _moment(value: Any) -> Any:
    return Moments([value], fix="write it as 2027-03-04")(value) if isinstance(value, str) else value


def _messages(turns: list[Any]) -> Iterator[Any]:
    """Forms without ids on their calls get them here, and each result answers the earliest call that has none."""
    waiting: list[Any] = []
    for number, turn in enumerate(turns):
        try:
            for message in _converted(turn, f"call_{number}") if isinstance(turn, dict) else [turn]:
                if isinstance(message, dict) and isinstance(calls := message.get("tool_calls"), list) and calls:
                    waiting = [call.get("id") for call in calls if isinstance(call, dict)]
                elif isinstance(message, dict) and message.get("role") == "tool" and waiting:
                    answered = message.setdefault("tool_call_id", waiting[0])
                    waiting = [id for id in waiting if id != answered]
                yield message
        except (ValueError, RecursionError, AttributeError, LookupError, TypeError):
            raise InvalidInput(f"messages.{number}: a call must be JSON with a name and arguments") from None


def _converted(turn: Record, id: str) -> list[Record]:
    if len(turn) == 2 and isinstance(turn.get("content"), str) and str(turn.get("role")) in _PLAIN:
        return [turn]
    turn = _any_case(turn)
    if "role" not in turn and "from" in turn:
        turn = _sharegpt(turn)
    if isinstance(turn.get("role"), str):
        turn["role"] = _ROLES.get(role := turn["role"].strip().lower(), role)
    if turn.get("role") == "function":
        turn["role"] = "tool"
    if turn.get("role") == "function_call":
        turn |= {"role": "assistant", "function_call": json.loads(turn["content"]), "content": None}
    if calls := turn.pop("function_call", None):
        calls = [_any_case(call) for call in (calls if isinstance(calls, list) else [calls])]
        turn["tool_calls"] = [
            tool_call(f"{id}_{n}", call["name"], call.get("arguments")) for n, call in enumerate(calls)
        ]
    blocks = turn.get("content")
    if isinstance(blocks, list) and any(isinstance(b, dict) and b.get("type") in _UNSPOKEN for b in blocks):
        return _anthropic(turn, blocks)
    return [turn]


def _sharegpt(turn: Record) -> Record:
    """Some sets put a call in the reply, between tags."""
    turn["role"], text = turn.pop("from"), turn.pop("value", None)
    if _ROLES.get(str(turn["role"]).lower(), turn["role"]) == "assistant" and _TAGGED_CALL.search(str(text)):
        calls = [json.loads(call) for call in _TAGGED_CALL.findall(text)]
        return turn | {"content": _TAGGED_CALL.sub("", text).strip() or None, "function_call": calls}
    return turn | {"content": text}


def _anthropic(turn: Record, blocks: list[Record]) -> list[Record]:
    results = [
        result_message(block.get("tool_use_id"), block.get("content") or "") | {"is_error": block.get("is_error")}
        for block in blocks
        if block.get("type") == "tool_result"
    ]
    calls = [tool_call(b.get("id"), b["name"], b.get("input")) for b in blocks if b.get("type") == "tool_use"]
    said = [block for block in blocks if block.get("type") not in _UNSPOKEN]
    rest = turn | {"content": said or None} | ({"tool_calls": calls} if calls else {})
    return results + [rest] * bool(said or calls)


def _abcd(record: Record, catalog: Catalog) -> list[Record]:
    """The words are in `original`, and the buttons in `delexed`. Values have no names, and go by their order."""
    messages = []
    try:
        for number, ((speaker, text), turn) in enumerate(zip(record["original"], record["delexed"], strict=True)):
            if speaker != "action":
                messages.append({"role": speaker, "content": text})
                continue
            tool, values = turn["targets"][2:4]
            schemas = catalog[tool].parameters if tool in catalog else {}
            names = [*schemas, *(f"value_{place + 1}" for place in range(len(schemas), len(values)))]
            arguments = {
                name: typed(value, schemas.get(name, {}), Numbers([value], "."), Moments([value]))
                for name, value in zip(names, map(str, values), strict=False)
            }
            messages += [call_message(f"call_{number}", tool, arguments), result_message(f"call_{number}", text)]
    except (ValueError, LookupError, TypeError):
        raise InvalidInput("in ABCD's form, `original` and `delexed` must hold the same turns, with targets") from None
    return messages
