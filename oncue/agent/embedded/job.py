"""One request to the engine, advanced a forward pass at a time so that many can share each pass."""

from collections.abc import Sequence
from concurrent.futures import Future
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from oncue.agent.embedded.attention import DISCARDED, TRUNK, Span, visibility
from oncue.agent.embedded.cache import Sheet, shared_length
from oncue.agent.embedded.passes import Passes, Row
from oncue.agent.embedded.writer import Lexicon, Writer
from oncue.agent.engine import Form, Reading
from oncue.agent.readout import Floats

_PROMPT_CHUNK = 512  # a long cold prompt is read in pieces, and other conversations get their turns between them
_PASS_TOKENS = 1024


class Request(NamedTuple):
    conversation: str
    tokens: list[int]
    forms: Sequence[Form]
    answer: Future[Reading]
    seed: int | None = None


class Share(NamedTuple):
    """What a job adds to a forward pass."""

    tokens: list[int]
    positions: list[int]
    span: Span
    probe: int  # the row of the last token of its prompt, or any other if that is not among them
    choices: list[int]  # the rows whose next-token logits it needs


class _Draft(NamedTuple):
    writer: Writer
    tokens: list[int]
    choices: list[int]
    slots: range


class Job:
    def __init__(self, request: Request, sheet: Sheet, lexicon: Lexicon) -> None:
        self.request, self.sheet = request, sheet
        self.forgotten = False  # its sheet is not to be kept afterwards
        sheet.keep_prefix(request.tokens)
        self._sampler = None if request.seed is None else torch.Generator().manual_seed(request.seed)
        self._writers = [Writer(form, request.tokens, lexicon, masked=bool(self._sampler)) for form in request.forms]
        self._branches = [TRUNK] * len(sheet.tokens)
        self._chunk: list[int] = []
        self._drafts: list[_Draft] = []

    @property
    def reading(self) -> Reading | None:
        if self.sheet.logits is None or not all(writer.done for writer in self._writers):
            return None
        return Reading(self.sheet.logits, [writer.values for writer in self._writers])

    def share(self, step: int) -> Share:
        prompt, read, offset = self.request.tokens, len(self.sheet.tokens), len(self._branches)
        self._chunk = prompt[read : read + _PROMPT_CHUNK]
        tokens, positions = list(self._chunk), list(range(read, read + len(self._chunk)))
        self._branches += [TRUNK] * len(tokens)
        self._drafts, rows = [], []
        for branch, writer in enumerate(self._writers if read + len(tokens) == len(prompt) else [], TRUNK + 1):
            if not writer.done:
                draft, choices = writer.draft()
                cached, first = writer.cached, len(self._branches)
                rows += [len(tokens) + choice - 1 - cached for choice in choices]
                tokens += draft[cached:]
                positions += range(len(prompt) + cached, len(prompt) + len(draft))
                self._branches += [branch] * (len(draft) - cached)
                self._drafts.append(_Draft(writer, draft, choices, range(first, len(self._branches))))
        padding = -len(tokens) % step
        tokens, positions = tokens + [0] * padding, positions + [0] * padding
        self._branches += [DISCARDED] * padding
        slots = self.sheet.reserve(len(self._branches))
        forks = [0] * len(self._chunk) + [len(prompt)] * (len(tokens) - len(self._chunk))
        bias = visibility(self._branches + [DISCARDED] * (slots - len(self._branches)), forks, offset)
        return Share(tokens, positions, Span(bias, self.sheet.states, offset), max(len(self._chunk) - 1, 0), rows)

    def absorb(self, labels: Floats, logits: Tensor) -> None:
        self.sheet.tokens += self._chunk
        if self._chunk and len(self.sheet.tokens) == len(self.request.tokens):
            self.sheet.logits = labels
        if self._drafts:
            self._verify(logits)
        while self._branches[-1] == DISCARDED:
            self._branches.pop()

    def _verify(self, logits: Tensor) -> None:
        if self._sampler:  # with Gumbel noise, the best token that a grammar admits is a sample from among them
            noise = torch.empty(logits.shape, dtype=torch.float32).exponential_(generator=self._sampler)
            logits = logits - noise.log().to(logits.device)
        for draft, scores in zip(self._drafts, logits.split([len(d.choices) for d in self._drafts]), strict=False):
            writer = draft.writer
            writer.verify(draft.tokens, draft.choices, scores)
            # The last settled token is always fed again if need be: the next choice is read from its row.
            right = shared_length(writer.tokens[:-1], draft.tokens) - writer.cached
            writer.cached += right
            for slot in draft.slots[right:]:
                self._branches[slot] = DISCARDED


def advance(passes: Passes, jobs: Sequence[Job], alone: bool) -> tuple[int, int]:
    """One forward pass for the first jobs. Returns how many of them, and how many tokens, it held."""
    shares: list[Share] = []
    for job in jobs:
        if sum(len(share.tokens) for share in shares) < _PASS_TOKENS:
            shares.append(job.share(passes.token_step))
    tokens = [token for share in shares for token in share.tokens]
    positions = [position for share in shares for position in share.positions]
    placed = list(zip(shares, accumulate((len(share.tokens) for share in shares), initial=0), strict=False))
    probes = [start + share.probe for share, start in placed]
    choices = [start + row for share, start in placed for row in share.choices]
    labels, logits = passes(Row(tokens, positions, [share.span for share in shares], probes, choices), alone)
    for job, own, scores in zip(jobs, labels, logits.split_with_sizes([len(s.choices) for s in shares]), strict=False):
        job.absorb(own, scores)
    return len(shares), len(tokens)
