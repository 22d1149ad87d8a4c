"""Oncue: a runtime for proactive agents."""
