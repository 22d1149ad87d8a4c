"""Oncue as an MCP server, for chat clients. The chat model can ask for an approval, and can never give one."""

import json
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Annotated, Any, TypeVar

from mcp.server.mcpserver import AcceptedElicitation, Context, Elicit, ElicitationResult, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ResourceError, ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

from oncue.core.access import Caller, Role
from oncue.core.actions import Action
from oncue.core.errors import OncueError
from oncue.core.messages import ID_PATTERN, Message, Moment
from oncue.runtime.state import State
from oncue.runtime.turns import MOST_IN_A_TURN, Conversations, Turn

T = TypeVar("T")
ConversationId = Annotated[str, Field(pattern=ID_PATTERN, description="Your own id for this chat. Keep it the same.")]
ActionId = Annotated[str, Field(description="The `id` of one of the conversation's actions.")]

_INSTRUCTIONS = """Oncue watches a conversation and prepares tool calls for it. Send every new message to report_turn.
In its answer, ask the user for what a `pending` action is missing, offer a `ready` one with request_approval,
and tell the user the `result` of one that is `done` or `failed`. If a `running` one is `left_to_caller`, make that call
once with your own tool. Report its result in a `tool` message, with the action's id as `tool_call_id`,
and with `is_error` if it failed."""


class Consent(BaseModel):
    run: bool = Field(title="Run it")


def mcp_server(conversations: Conversations, identify: Callable[[Context[Any, Any]], Caller]) -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer("oncue", instructions=_INSTRUCTIONS, version=version("oncue"), log_level=None)

    def caller(context: Context[Any, Any]) -> Caller:
        key = identify(context)
        return Caller(key.name, key.roles, is_model=True)

    @server.tool()
    async def report_turn(
        context: Context[Any, Any],
        conversation: ConversationId,
        messages: Annotated[
            list[Message], Field(max_length=MOST_IN_A_TURN, description="New messages only, word for word.")
        ],
        at: Annotated[Moment | None, Field(description="The user's local time, with its UTC offset.")] = None,
        idempotency_key: Annotated[str | None, Field(max_length=255, description="Repeat it on a retry.")] = None,
    ) -> State:
        """Report what the user or the assistant has just said, and get the actions that could help now."""
        turn = Turn(messages=messages, at=at)
        return await _plainly(conversations.post(caller(context), conversation, turn, idempotency_key))

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    async def get_actions(context: Context[Any, Any], conversation: ConversationId) -> State:
        """Get the conversation's actions again, for instance to see the result of one that was `running`."""
        state = await _plainly(conversations.get(caller(context), conversation))
        return State.model_validate(state.model_dump())

    async def card(context: Context[Any, Any], conversation: str, action: str) -> Action:
        if not caller(context).has(Role.APPROVE):
            raise ToolError("This key cannot approve. The action waits for an operator; check it with get_actions.")
        if not (context.client_capabilities and context.client_capabilities.elicitation):
            raise ToolError(
                "This client shows no dialogs. The action waits for an operator; check it with get_actions."
            )
        state = await _plainly(conversations.get(caller(context), conversation))
        if state.shadow:
            raise ToolError("The server is in shadow mode, and its actions are shown to nobody.")
        if ready := next((one for one in state.actions if one.id == action and one.status == "ready"), None):
            return ready
        raise ToolError(f"The conversation has no ready action {action!r}.")

    async def ask(shown: Annotated[Action, Resolve(card)]) -> Elicit[Consent]:
        # An answer is tied to this text, so it cannot carry over to another revision.
        arguments = json.dumps(shown.arguments, ensure_ascii=False, indent=1)
        return Elicit(f"Run {shown.tool} (action {shown.id}, revision {shown.revision}) with {arguments}?", Consent)

    @server.tool()
    async def request_approval(
        context: Context[Any, Any],
        conversation: ConversationId,
        action: ActionId,
        shown: Annotated[Action, Resolve(card)],
        answer: Annotated[ElicitationResult[Consent], Resolve(ask)],
    ) -> State:
        """Put a `ready` action to the person, in a dialog that only they can answer.

        If they agree, it runs or is left to you.
        """
        if answer.action == "cancel":
            return await get_actions(context, conversation)
        if isinstance(answer, AcceptedElicitation) and answer.data.run:
            return await _plainly(conversations.approve(caller(context), conversation, action, shown.revision))
        return await _plainly(
            conversations.reject(caller(context), conversation, action, "Declined in the dialog.", shown.revision)
        )

    @server.tool()
    async def reject_action(
        context: Context[Any, Any],
        conversation: ConversationId,
        action: ActionId,
        reason: Annotated[str | None, Field(max_length=2000)] = None,
    ) -> State:
        """Say that the user does not want an action. The same call is not proposed again."""
        return await _plainly(conversations.reject(caller(context), conversation, action, reason))

    @server.tool()
    async def report_outcome(
        context: Context[Any, Any], conversation: ConversationId, score: Annotated[float, Field(ge=0, le=1)]
    ) -> State:
        """Say how the conversation ended, from 0 (the user was not helped) to 1 (fully resolved)."""
        return await _plainly(conversations.score(caller(context), conversation, score))

    @server.resource("oncue://conversations/{conversation}", mime_type="application/json")
    async def graph(context: Context[Any, Any], conversation: str) -> str:
        """A conversation's messages and its graph of actions."""
        return (await _plainly(conversations.get(caller(context), conversation), ResourceError)).model_dump_json()

    return server


async def _plainly(work: Awaitable[T], kind: type[Exception] = ToolError) -> T:
    """The SDK hides the message of any error that is not of its own kinds."""
    try:
        return await work
    except OncueError as error:
        raise kind(str(error)) from None
