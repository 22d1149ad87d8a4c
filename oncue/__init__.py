"""Oncue: a runtime for proactive agents."""

from oncue.core.errors import ToolError

__all__ = ["ToolError"]
