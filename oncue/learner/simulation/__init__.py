"""Simulated users in verifiable worlds. These names are all that a team's own environment needs."""

from oncue.learner.simulation.environment import Environment, User, Utterance, World

__all__ = ["Environment", "User", "Utterance", "World"]
