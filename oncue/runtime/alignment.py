"""Finding where a client's history stands in the stored conversation."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from operator import eq

from oncue.core.messages import Message


def align(stored: Sequence[Message], history: Sequence[Message]) -> tuple[int, int]:
    """Up to which stored message, and which of the history, the two agree.

    A client may trim its history at the start, or keep the opening and leave a gap after that.
    """
    ours, theirs = list(map(_gist, stored)), list(map(_gist, history))
    kept = shared = 0
    for end, size in _matches(ours, theirs, 0):
        if end == len(ours) and size >= shared:
            return end, size
        if size > shared:
            kept, shared = end, size
    # Short of the end, one message proves no gap: an edited turn may happen to equal a later one.
    after_gap = [(end == len(ours), size, end) for end, size in _matches(ours, theirs[shared:], kept)]
    if shared and (found := [match for match in after_gap if match[0] or match[1] > 1]):
        _, size, end = max(found)
        return end, shared + size
    return kept, shared


def _matches(ours: list[object], theirs: list[object], first: int) -> Iterator[tuple[int, int]]:
    """The end and the size of each stretch of ours that theirs begin with."""
    for start in range(first, len(ours)):
        if [ours[start]] == theirs[:1]:
            size = sum(1 for _ in takewhile(bool, map(eq, ours[start:], theirs)))
            yield start + size, size


def _gist(message: Message) -> object:
    return message.role, message.text.strip(), [call.id for call in message.tool_calls or []]
