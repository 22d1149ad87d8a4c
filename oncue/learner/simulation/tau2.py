"""τ²-bench's domains as environments. The package comes from sierra-research/tau2-bench, not from PyPI."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from oncue.core.errors import InvalidInput, ToolError, Unavailable
from oncue.core.messages import Arguments
from oncue.learner.simulation.environment import Environment, World


class Tau2World(World):
    def __init__(self, build: Any, task: Any) -> None:
        self.task, self.goal, self._build = task, str(task.user_scenario), build
        self._state = self._start()

    def call(self, tool: str, arguments: Arguments) -> str:
        return _use(self._state, "assistant", tool, arguments)

    def perform(self, tool: str, arguments: Arguments) -> str:
        return _use(self._state, "user", tool, arguments)

    def succeeded(self) -> bool:
        """By the databases and the task's assertions on them, whichever it is rewarded on. Words are not judged."""
        criteria, state, right = self.task.evaluation_criteria, self._state, self._start()
        for action in criteria.actions or []:
            with suppress(ToolError):  # as the benchmark's own evaluator does
                _use(right, action.requestor, action.name, action.arguments)
        same = (state.get_db_hash(), state.get_user_db_hash()) == (right.get_db_hash(), right.get_user_db_hash())
        held = False
        with suppress(ValueError):  # an assertion raises this if what it looks for was never made
            held = all(state.run_env_assertion(one, False) for one in criteria.env_assertions or [])
        return (same or "DB" not in criteria.reward_basis) and (held or "ENV_ASSERTION" not in criteria.reward_basis)

    def _start(self) -> Any:
        state = self._build()
        if start := self.task.initial_state:
            state.set_state(start.initialization_data, start.initialization_actions, [])
        return state


class Tau2(Environment):
    def __init__(self, domain: str) -> None:
        try:
            from loguru import logger

            logger.disable("tau2")  # it would print every call
            from tau2.registry import registry
        except ImportError as error:
            raise Unavailable(f"τ²-bench is not installed ({error}). See docs/simulation.md.") from None
        if domain not in registry.get_domains():
            raise InvalidInput(f"τ²-bench has no domain {domain!r}. It has {', '.join(registry.get_domains())}.")
        self._build, self._load = registry.get_env_constructor(domain), registry.get_tasks_loader(domain)
        self._tasks = {task.id: task for task in self._load(None) if _is_verifiable(task)}
        sample = self._build()
        self.tools = [tool.openai_schema for tool in sample.get_tools()]
        self.user_tools = [tool.openai_schema for tool in sample.get_user_tools()] if sample.user_tools else []

    def tasks(self, split: str) -> Sequence[str]:
        try:
            return [task.id for task in self._load(split) if task.id in self._tasks]
        except ValueError as error:
            raise InvalidInput(str(error)) from None

    def world(self, task: str) -> Tau2World:
        return Tau2World(self._build, self._tasks[task])


def _is_verifiable(task: Any) -> bool:
    """A run here starts from an empty conversation, and only its final state counts."""
    criteria, start = task.evaluation_criteria, task.initial_state
    checked = criteria and (criteria.actions is not None or criteria.env_assertions is not None)
    on_state = checked and any(basis in criteria.reward_basis for basis in ("DB", "ENV_ASSERTION"))
    return bool(on_state and not (start and start.message_history))


def _use(state: Any, requestor: str, tool: str, arguments: Arguments) -> str:
    from tau2.data_model.message import ToolCall

    answer = state.get_response(ToolCall(id="", name=tool, arguments=arguments, requestor=requestor))
    if answer.error:
        raise ToolError(answer.content)
    return str(answer.content)
