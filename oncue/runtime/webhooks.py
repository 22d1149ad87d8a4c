"""Telling configured addresses of changed actions, signed as Standard Webhooks, at least once."""

import asyncio
import base64
import hmac
import json
import logging
import re
import time
from collections.abc import Iterable, Sequence
from uuid import uuid4

import httpx2

from oncue.core.actions import Action
from oncue.core.errors import InvalidInput, ToolError
from oncue.core.graph import Graph
from oncue.core.settings import Webhook
from oncue.storage.outbox import Delivery, Outbox
from oncue.tools import http
from oncue.tools.listing import NoAnswer
from oncue.tools.secrets import Secrets

_ATTEMPTS = 16  # about 18 hours
_AT_ONCE = 64
_SECONDS = 10

logger = logging.getLogger("oncue")


def signing_keys(hooks: Sequence[Webhook]) -> dict[str, bytes]:
    """By address."""
    secrets = Secrets().expand({hook.url: hook.secret for hook in hooks})
    try:
        return {url: base64.b64decode(s.removeprefix("whsec_"), validate=True) for url, s in secrets.items()}
    except ValueError:
        raise InvalidInput("A webhook's secret must be base64, as from `openssl rand -base64 32`.") from None


class Webhooks:
    def __init__(self, hooks: Sequence[Webhook], outbox: Outbox) -> None:
        self._outbox, self._keys = outbox, signing_keys(hooks)

    def owed(self, graph: Graph, changed: Iterable[Action]) -> list[Delivery]:
        head = {"type": "action", "conversation": graph.id, "position": graph.length}
        bodies = [json.dumps(head | {"action": action.model_dump(mode="json")}) for action in changed]
        return [Delivery(f"msg_{uuid4().hex}", url, body) for body in bodies for url in self._keys]

    @property
    def urls(self) -> list[str]:
        return list(self._keys)

    async def deliver(self, url: str) -> None:
        """To one address, so that one that hangs delays no other."""
        while due := await asyncio.to_thread(self._outbox.take, _AT_ONCE, url):
            ended = await asyncio.gather(*map(self._attempt, due))
            await asyncio.to_thread(self._outbox.remove, [one.id for one, end in zip(due, ended, strict=True) if end])

    async def _attempt(self, delivery: Delivery) -> bool:
        """Whether it is over: delivered, or given up."""
        stamp = str(int(time.time()))
        signed = hmac.digest(self._keys[delivery.url], f"{delivery.id}.{stamp}.{delivery.body}".encode(), "sha256")
        headers = {
            "Content-Type": "application/json",
            "webhook-id": delivery.id,
            "webhook-timestamp": stamp,
            "webhook-signature": f"v1,{base64.b64encode(signed).decode()}",
        }
        request = httpx2.Request("POST", delivery.url, headers=headers, content=delivery.body)
        try:
            await asyncio.wait_for(http.send(request), _SECONDS)
        except (ToolError, NoAnswer, httpx2.HTTPError, TimeoutError) as error:
            status = re.match(r"HTTP \d+", str(error))  # the rest may quote the delivery
            cause, host = status[0] if status else type(error).__name__, request.url.host
            logger.warning("Webhook %s to %s failed (%s), attempt %d.", delivery.id, host, cause, delivery.attempts + 1)
            return delivery.attempts + 1 >= _ATTEMPTS
        return True
