"""Asking an outside chat model, and keeping personal values from it."""
