"""A chat in the terminal, which shows each change of an action as it happens."""

import asyncio
import json
from concurrent.futures import Future
from datetime import datetime
from threading import Thread
from uuid import uuid4

from rich.console import Console
from rich.text import Text

from oncue.core.access import Caller, Role
from oncue.core.graph import fold
from oncue.core.messages import Message
from oncue.demo.shop import ORDERS
from oncue.runtime.assembly import Runtime
from oncue.runtime.feed import updates
from oncue.runtime.turns import Turn

_VISITOR = Caller("demo", frozenset({Role.CHAT}))
_COLOURS = {"pending": "yellow", "ready": "cyan", "done": "green", "failed": "red", "unknown": "red"}
_WELCOME = """You are a customer of a small shop, with these orders:
{orders}
Try "my kettle leaks, I want my money back", "can 2047 come next Friday?" or "do you have backpacks?".
Correct yourself, or change your mind. Ctrl-D leaves.
"""


async def chat(runtime: Runtime) -> None:
    console, name, seen = Console(highlight=False), f"demo-{uuid4().hex[:8]}", 0
    history: list[Message] = []
    async with runtime.running():
        console.out(
            _WELCOME.format(
                orders="\n".join(f"  {id}: {item}, ${total}, {email}" for id, email, item, total, _ in ORDERS)
            )
        )
        while (line := await _typed()) is not None:
            if not line.strip():
                continue
            history.append(Message(role="user", content=line))
            turn = Turn(messages=history, at=datetime.now().astimezone())
            reply = await runtime.agent_mode.listen(_VISITOR, name, turn, ())
            text = "".join([piece async for piece in runtime.agent_mode.speak(reply)])
            history.append(Message(role="assistant", content=text))
            log = runtime.project.log.read(name)
            for kind, action, _ in updates(_VISITOR, fold(name, log[:seen]), log[seen:]):
                if kind == "action":
                    lacks = f" needs {', '.join(action['missing'])}" if action["missing"] else ""
                    detail = f"{action['tool']} {json.dumps(action['arguments'], ensure_ascii=False)}{lacks}"
                    console.print(
                        Text.assemble(
                            (f"  {action['status']:<10}", _COLOURS.get(action["status"], "")), (detail, "dim")
                        )
                    )
            seen = len(log)
            console.print(Text.assemble(("shop: ", "bold"), text))


async def _typed() -> str | None:
    """On a thread that nothing waits for, so that Ctrl-C ends the chat at once."""
    line: Future[str | None] = Future()

    def read() -> None:
        try:
            line.set_result(input("you: "))
        except EOFError:
            line.set_result(None)

    line.set_running_or_notify_cancel()
    Thread(target=read, daemon=True).start()
    return await asyncio.wrap_future(line)
