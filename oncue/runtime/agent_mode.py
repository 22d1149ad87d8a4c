"""Agent mode: follow a client that resends its whole history, and write the replies."""

import json
import logging
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

from oncue.agent import replies
from oncue.agent.consent import is_consent, is_refusal
from oncue.core import events
from oncue.core.access import Caller
from oncue.core.actions import Action
from oncue.core.errors import Conflict, InvalidInput, OncueError, Unavailable
from oncue.core.graph import Graph, Run
from oncue.core.messages import Function, Message, ToolCall
from oncue.runtime.alignment import align
from oncue.runtime.ledger import Draft, now
from oncue.runtime.state import recent_actions
from oncue.runtime.turns import Conversations, Turn

if TYPE_CHECKING:
    from oncue.agent.chat import ChatModel

logger = logging.getLogger("oncue")


@dataclass
class Reply:
    """What is to be said, settled before a word of it is written."""

    conversation: str
    after: int  # messages in the conversation before it
    history: Sequence[Message]
    actions: list[Action]
    at: datetime
    sentences: list[str] = field(default_factory=list)
    told: dict[str, str] = field(default_factory=dict)
    grave: bool = False  # something did not go through, which a small model cannot be trusted to say
    asked: Action | None = None
    calls: list[ToolCall] = field(default_factory=list)
    otherwise: str = ""  # if there is nothing else to say
    text: str = ""


@dataclass
class AgentMode:
    conversations: Conversations
    model: "ChatModel | None" = None
    instructions: str = ""
    own: bool = False  # the adapter that decides also writes the replies

    async def listen(self, caller: Caller, conversation: str, turn: Turn, client_tools: Collection[str]) -> Reply:
        """`turn.messages` is the whole history. System messages are for the chat model, and are not logged."""
        history = [message for message in turn.messages if _is_dialogue(message)]
        decider = self.conversations.decider
        if decider.shadow:
            raise Conflict("The server is in shadow mode, and neither replies nor hands out calls.")
        if not history:
            raise InvalidInput("The messages hold nothing but instructions. Send the user's message too.")
        cleared: list[str] = []

        def to_hand_out(graph: Graph) -> dict[str, Run]:
            waiting = {id: run for id, run in graph.runs.items() if not run.approved.queued and not run.dispatched}
            return {id: run for id, run in waiting.items() if graph.actions[id].tool in client_tools}

        async def clear(draft: Draft) -> None:
            runs = to_hand_out(draft.graph).items()
            cleared[:] = [id for id, run in runs if await self.conversations.dispatcher.clear(draft, run)]

        async def edit(draft: Draft) -> None:
            graph = self.conversations.admit(caller, draft, turn)
            places = [index for index, message in enumerate(graph.messages) if _is_dialogue(message)]
            kept, shared = align([graph.messages[index] for index in places], history)
            if kept < len(places):
                draft.add(events.Rewound(at=now(), keep=places[kept]))
            asked, new = graph.asked, history[shared:]
            await self.conversations.hear(caller, draft, turn.model_copy(update={"messages": new}))
            if asked and len(new) == 1 and new[0].role == "user":
                self._take_answer(caller, draft, asked, new[0].text)
            await clear(draft)

        graph = await self.conversations.change(conversation, edit)
        if to_hand_out(graph).keys() - cleared:  # a result that came meanwhile has led to one
            graph = await self.conversations.ledger.change(conversation, clear)
        reply = Reply(conversation, len(graph.messages), turn.messages, recent_actions(graph), turn.at or now())
        self._plan(reply, graph, cleared)
        return reply

    async def speak(self, reply: Reply) -> AsyncIterator[str]:
        """The reply's text in pieces. It is logged before this ends, and tool calls may be handed out only then."""
        async for piece in self._words(reply):
            reply.text += piece
            yield piece
        if reply.asked:
            question = ("\n\n" if reply.text else "") + replies.ask_to_confirm(reply.asked)
            reply.text += question
            yield question

        async def edit(draft: Draft) -> None:
            graph = draft.graph
            runs = [graph.runs.get(str(call.id)) for call in reply.calls]
            if len(graph.messages) != reply.after or not all(run and not run.dispatched for run in runs):
                raise Conflict("Another request moved this conversation on while the reply was being written.")
            asked = events.Question(action=reply.asked.id, revision=reply.asked.revision) if reply.asked else None
            message = Message(role="assistant", content=reply.text or None, tool_calls=reply.calls or None)
            draft.add(*(events.Dispatched(at=now(), action=str(call.id), key=str(call.id)) for call in reply.calls))
            draft.add(
                events.Posted(at=reply.at, message=message), events.Replied(at=now(), told=reply.told, asked=asked)
            )

        await self.conversations.ledger.change(reply.conversation, edit)

    def _take_answer(self, caller: Caller, draft: Draft, asked: events.Question, text: str) -> None:
        """A no is not left to the policy, or the question would come again and the next "ok" would approve."""
        decider, action = self.conversations.decider, draft.graph.actions[asked.action]
        if is_refusal(text) and action.tool in draft.graph.open:
            draft.add(events.Dismissed(at=now(), action=draft.graph.open[action.tool].id, reason="withdrawn"))
        elif is_consent(text) and decider.toolbox.rule(action.tool).consent:
            with suppress(OncueError):  # the action has changed meanwhile, and is put to them again
                decider.approve(draft, action.id, asked.revision, None, f"the user, through {caller.name}")

    def _plan(self, reply: Reply, graph: Graph, cleared: Collection[str]) -> None:
        toolbox = self.conversations.decider.toolbox
        for action in reply.actions:
            if action.id in cleared:
                function = Function(name=action.tool, arguments=json.dumps(action.arguments))
                reply.calls.append(ToolCall(id=action.id, type="function", function=function))
        if reply.calls:
            return
        for action in reply.actions:
            state = "undone" if action.undone else action.status
            if graph.told.get(action.id, (0, ""))[1] != state and self._concerns_user(graph, action, reply.actions):
                reply.sentences.append(replies.report(action))
                reply.told[action.id] = state
                reply.grave |= state != "done"
        if graph.no_decision:
            reply.grave = True
            reply.sentences.append("Sorry, I cannot act on that right now.")
            return
        standing = [action for action in reply.actions if action.status in ("ready", "pending")]
        for action in sorted(standing, key=lambda action: (action.status != "ready", -action.confidence)):
            rule = toolbox.rule(action.tool)
            if lacking := [name for name in action.missing if name not in rule.bind and name not in rule.requires]:
                reply.sentences.append(replies.ask_for(action, lacking))
                return
            if rule.consent and not action.missing:
                reply.asked = action
                return
            waiting = (
                replies.prompt_for(action, rule.requires) if action.status == "pending" else replies.report(action)
            )
            reply.otherwise = reply.otherwise or waiting

    def _concerns_user(self, graph: Graph, action: Action, recent: Sequence[Action]) -> bool:
        """Whoever was told of an action hears how it ends, unless it is only put off or gives way to another."""
        match action.status:
            case "pending":
                return False
            case "ready":
                return not self.conversations.decider.toolbox.rule(action.tool).consent
            case "dismissed":
                put_off = action.id in graph.trail.latest and graph.trail.latest[action.id].cause == "too_early"
                if put_off or action.reason == "replaced":
                    return False
                lapsed = action.id in graph.told and not any(action.id == one.replaces for one in recent)
                return lapsed or action.reason in ("withdrawn", "rejected")
            case _:
                return bool(action.approved_by) or action.id in graph.told

    async def _own_words(self, reply: Reply) -> str | None:
        written = []

        async def write(draft: Draft) -> None:
            written.append(await self.conversations.decider.reply(draft.graph))

        await self.conversations.ledger.change(reply.conversation, write)
        return written[-1]

    async def _words(self, reply: Reply) -> AsyncIterator[str]:
        plain, spoke = " ".join(reply.sentences), False
        if self.own and not (reply.calls or reply.asked or reply.grave) and (text := await self._own_words(reply)):
            yield text
            return
        if self.model and not reply.calls:
            spoken = (message for message in reply.history if message.role != "tool" and message.text)
            messages: list[dict[str, Any]] = [
                {"role": "system", "content": replies.briefing(self.instructions, reply.actions, plain)},
                *({"role": message.role, "content": message.text} for message in spoken),
            ]
            try:
                async for piece in self.model.stream(messages):
                    spoke = True
                    yield piece
                if spoke:
                    return
            except Unavailable as error:  # a call may have been made, and the user must still hear of it
                logger.error("%s", error)
        if plain or not (spoke or reply.asked or reply.calls):
            yield f"\n\n{plain}" if spoke else plain or reply.otherwise or "How can I help?"


def _is_dialogue(message: Message) -> bool:
    return message.role not in ("system", "developer")
