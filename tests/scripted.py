"""An engine that says what a test tells it to, behind the real policy."""

import asyncio

import numpy as np

from oncue.agent.engine import Reading
from oncue.agent.readout import Readout


class ScriptedEngine:
    def __init__(self, renderer):
        self.renderer = renderer
        size = 1 + 3 * len(renderer.format.tools)
        self.readout = Readout(np.eye(size, dtype=np.float32), np.zeros(size, np.float32))
        self.prompts = []
        self.delay = 0
        self.error = None
        self.believe()

    def believe(self, tool=None, timing="now", withdraw=False, **values):
        """From now on this tool has this timing, and these are the texts of its values."""
        self.tool, self.timing, self.withdraw, self.values = tool, timing, withdraw, values

    async def read(self, conversation, tokens, forms=(), seed=None):
        self.prompts.append(list(tokens))
        await asyncio.sleep(self.delay)
        if self.error:
            raise self.error
        tools = list(self.renderer.format.tools)
        logits = np.full(1 + 3 * len(tools), -12, np.float32)
        logits[0] = 6 if self.withdraw else -6
        if self.tool:
            index = 1 + 3 * tools.index(self.tool)
            logits[index + {"now": 0, "coming": 2, "faint": 0}[self.timing]] = -2.5 if self.timing == "faint" else 4
        return Reading(logits, [[self._value(field) for field in form.fields] for form in forms])

    def _value(self, field):
        text = self.values.get(self.renderer.decode(field.key).rstrip(":").replace(" ", "_"), "-")
        return text and self.renderer.encode(f" {text}\n")

    def forget(self, conversation):
        pass

    def close(self):
        pass
