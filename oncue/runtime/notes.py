"""The notes that are stored beside a conversation's log. Their names and forms are part of the database's format."""

from pydantic import TypeAdapter

from oncue.agent.labels import Labels
from oncue.agent.reactions import Kind
from oncue.storage.annotations import Source

ORACLE = Source("oracle", TypeAdapter(Labels))
PERSON = Source("person", TypeAdapter(Labels))
"""A reviewer's windows, which outrank the oracle's."""
CORRECTIONS = Source("reactions", TypeAdapter(dict[int, Kind]))
"""A reviewer's reactions, by `correction_key`."""
ADVANTAGES = Source("credit", TypeAdapter(dict[int, float]))
"""What the latest learning run made of each suggestion, by its number."""
