"""From a record in OpenAI's, Anthropic's, ShareGPT's or ABCD's form to a transcript of OpenAI messages."""

import json
import re
from collections.abc import Iterator
from math import isnan
from typing import Any

from oncue.core.errors import InvalidInput
from oncue.learner.importing.cells import Moments, Numbers, typed
from oncue.learner.importing.transcript import Transcript, call_message, result_message, tool_call
from oncue.tools.catalog import Catalog

Record = dict[str, Any]

_TURNS = ("messages", "conversations", "conversation", "original")
_ROLES = {"human": "user", "customer": "user", "observation": "tool", "function": "tool", "function_response": "tool"}
_ROLES |= dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model", "agent"), "assistant")
_CALL_LIKE = re.compile(r"tool|function|^parts$|^text$", re.IGNORECASE)
_TAGGED_CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)
_TAGGED_RESULT = re.compile(r"\s*<tool_response>(.*?)</tool_response>", re.DOTALL)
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


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and not _is_conversation(value) and bool({"role", "from"} & _any_case(value).keys())


def transcript_of(record: Any, catalog: Catalog) -> Transcript:
    if not isinstance(record, dict):
        raise InvalidInput('a conversation must be an object, such as {"messages": [...]}')
    record = {key: value for key, value in _any_case(record).items() if value not in ("", None)}
    group = given if type(given := record.get("group")) in (str, int) else None
    fields = {
        "id": _first(record, "id", "conversation_id", "convo_id"),
        "started_at": _moment(record.get("started_at")),
        "customer": record.get("customer", group),
        "group": group,
        "outcome": _outcome(record.get("outcome")),
    }
    turns = _abcd(record, catalog) if "original" in record and "messages" not in record else _first(record, *_TURNS)
    if isinstance(turns, list):
        turns = turns + _reply(record.get("response"))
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


def _outcome(value: Any) -> float | None:
    """A word, such as "solved", is some other field of the same name. A number is surely a score."""
    try:
        score = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    if score < 0 or score > 1:
        raise InvalidInput(f"outcome: {score:g} is not from 0 to 1. Rescale the outcomes of the whole file")
    return None if isnan(score) else score


def _reply(response: Any) -> list[Any]:
    """A log of requests keeps the last message in the answer."""
    match response:
        case {"choices": [{"message": message}, *_]}:
            return [message]
        case {"role": role, "content": content}:
            return [{"role": role, "content": content}]
    return []


def _moment(value: Any) -> Any:
    return Moments([value], fix="write it as 2027-03-04")(value) if isinstance(value, str) else value


def _messages(turns: list[Any]) -> Iterator[Any]:
    """Forms without ids on their calls get them here, and each result answers the earliest call that has none."""
    waiting: list[Any] = []
    for number, turn in enumerate(turns):
        try:
            for message in _converted(turn, f"call_{number}", bool(waiting)) if isinstance(turn, dict) else [turn]:
                if isinstance(message, dict) and isinstance(calls := message.get("tool_calls"), list) and calls:
                    waiting = [call.get("id") for call in calls if isinstance(call, dict)]
                elif isinstance(message, dict) and message.get("role") == "tool" and waiting:
                    answered = message.setdefault("tool_call_id", waiting[0])
                    waiting = [id for id in waiting if id != answered]
                yield message
        except (ValueError, RecursionError, AttributeError, LookupError, TypeError):
            raise InvalidInput(f"messages.{number}: a call must be JSON with a name and arguments") from None
        except InvalidInput as error:
            raise InvalidInput(f"messages.{number}: {error}") from None


def _converted(turn: Record, id: str, awaited: bool) -> list[Record]:
    """Only while a result is `awaited` can tags in a user's turn be one."""
    content = turn.get("content")
    if (
        len(turn) == 2
        and isinstance(content, str)
        and not ("<tool_" in content or "call>" in content)
        and str(turn.get("role")) in _PLAIN
    ):
        return [turn]
    turn = _any_case(turn)
    if "role" not in turn and "from" in turn:
        said = next((key for key in ("value", "content", "text") if key in turn), "")
        if not (said or turn.keys() & {"function_call", "tool_calls"}):
            raise InvalidInput("a turn with `from` needs its words under `value`")
        turn["role"], turn["content"] = turn.pop("from"), turn.pop(said, None)
    if isinstance(turn.get("role"), str):
        turn["role"] = _ROLES.get(role := turn["role"].strip().lower(), role)
    content, calls = turn.get("content"), turn.pop("function_call", None)
    if turn.get("role") == "function_call":
        calls = json.loads(content) if isinstance(content, str) else content
        turn |= {"role": "assistant", "content": None}
    elif turn.get("role") == "assistant" and isinstance(content, str) and _TAGGED_CALL.search(content):
        calls = list(map(json.loads, _TAGGED_CALL.findall(content)))
        turn["content"] = _TAGGED_CALL.sub("", content).strip() or None
    elif awaited and turn.get("role") == "user" and isinstance(content, str) and _TAGGED_RESULT.match(content):
        results = [{"role": "tool", "content": text.strip()} for text in _TAGGED_RESULT.findall(content)]
        rest = _TAGGED_RESULT.sub("", content).strip()
        return [*results, turn | {"content": rest}] if rest else results
    if calls:
        listed = calls if isinstance(calls, list) else [calls]
        turn["tool_calls"] = [{"id": f"{id}_{number}", "function": call} for number, call in enumerate(listed)]
    if turn.get("tool_calls"):
        turn["tool_calls"] = list(map(_call, turn["tool_calls"]))
    _check_nothing_is_hidden(turn)
    if isinstance(content, list) and any(isinstance(b, dict) and b.get("type") in _UNSPOKEN for b in content):
        return _anthropic(turn, content)
    return [turn]


def _call(call: Record) -> Record:
    call = _any_case(call)
    function = _any_case(call.get("function", call))
    return tool_call(call.get("id"), function["name"], _first(function, "arguments", "parameters", "args", "input"))


def _check_nothing_is_hidden(turn: Record) -> None:
    """A call in a form that is not read would be learned as "nobody acted here"."""
    content = turn.get("content")
    names = [key for key, value in turn.items() if isinstance(value, dict | list) or (value and not content)]
    names = [name for name in names if name != "tool_calls"] if turn.get("role") == "assistant" else []
    for block in (block for block in content if isinstance(block, dict)) if isinstance(content, list) else ():
        if turn.get("role") != "tool" and block.get("type") not in ("text", *_UNSPOKEN):
            names += [str(block["type"])] if "type" in block else [key for key in block if key != "text"]
    if turn.get("role") == "assistant" and isinstance(content, str):
        names += re.findall("<(?:functioncall|tool_call)>", content)
    if hidden := next(filter(_CALL_LIKE.search, names), None):
        raise InvalidInput(
            f"{hidden[:40]!r} is in a form that is not read; convert it to OpenAI's content and tool_calls"
        )


def _anthropic(turn: Record, blocks: list[Record]) -> list[Record]:
    results = [
        result_message(block.get("tool_use_id"), block.get("content") or "") | {"is_error": block.get("is_error")}
        for block in blocks
        if block.get("type") == "tool_result"
    ]
    calls = [tool_call(b.get("id"), b["name"], b.get("input")) for b in blocks if b.get("type") == "tool_use"]
    said = [block for block in blocks if block.get("type") not in _UNSPOKEN]
    rest = turn | {"content": said or None} | ({"tool_calls": calls} if calls else {})
    return [*results, rest] if said or calls else results


def _abcd(record: Record, catalog: Catalog) -> list[Record]:
    """The words are in `original`, and the buttons in `delexed`. Values have no names, and go by their order."""
    messages = []
    try:
        for number, ((speaker, text), turn) in enumerate(zip(record["original"], record["delexed"], strict=True)):
            if speaker != "action":
                messages.append({"role": speaker, "content": text})
                continue
            tool, values = turn["targets"][2:4]
            schemas = {name: catalog[tool].parts(name) for name in catalog[tool].parameters} if tool in catalog else {}
            names = [*schemas, *(f"value_{place + 1}" for place in range(len(schemas), len(values)))]
            arguments = {
                name: typed(value, schemas.get(name, []), Numbers([value], "."), Moments([value]))
                for name, value in zip(names, map(str, values), strict=False)
            }
            messages += [call_message(f"call_{number}", tool, arguments), result_message(f"call_{number}", text)]
    except (ValueError, LookupError, TypeError):
        raise InvalidInput("in ABCD's form, `original` and `delexed` must hold the same turns, with targets") from None
    return messages
