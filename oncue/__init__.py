"""Oncue: a runtime for proactive agents."""

import os

from oncue.core.errors import ToolError

__all__ = ["ToolError"]

# These libraries report to their makers unless told otherwise, and some read this as they are imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
