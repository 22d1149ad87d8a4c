"""Replaying conversations through a policy, and the figures that come of it."""
