"""Training the second opinion. That takes seconds, so every run starts it afresh."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from random import Random

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, pad

from oncue.agent.phrases import Clues, Keys, Phrases, weighed
from oncue.agent.prompt import Renderer
from oncue.agent.readout import Floats
from oncue.agent.timing import Timing
from oncue.agent.windows import step_ends
from oncue.core.facts import Fact
from oncue.learner.cases import Case
from oncue.learner.examples import Lesson
from oncue.learner.warm_start import timing_loss

_MOST_STEPS = 100_000  # they are held in memory
_MOST_KEYS = 50_000
_FEWEST_CONVERSATIONS = 3  # a rarer phrase teaches nothing, and may be somebody's own
_WIDTH, _EPOCHS, _BATCH, _RATE = 128, 6, 256, 4e-3
_FEWEST_UPDATES = 300
_KEYS_DROPPED, _UNITS_DROPPED = 0.5, 0.3


def keys_by_step(facts: Sequence[Fact]) -> Iterator[Keys]:
    clues, ends = Clues(), set(step_ends(facts))
    for index, fact in enumerate(facts):
        clues.add(fact)
        if index in ends:
            yield clues.keys()


def train_phrases(renderer: Renderer, cases: Sequence[Case], seed: int) -> Phrases | None:
    """None if the conversations have nothing in common."""
    cases = Random(seed).sample(cases, len(cases))
    totals = accumulate(len(step_ends(case.facts)) for case in cases)
    cases = [case for case, total in zip(cases, totals, strict=True) if total <= _MOST_STEPS and case.facts]
    if len(cases) < _FEWEST_CONVERSATIONS:
        return None
    seen = [list(keys_by_step(case.facts)) for case in cases]
    known, counts = np.unique(np.concatenate([np.unique(np.concatenate(own)) for own in seen]), return_counts=True)
    commonest = np.sort(np.argsort(-counts, kind="stable")[: min(_MOST_KEYS, (counts >= _FEWEST_CONVERSATIONS).sum())])
    if not len(commonest):
        return None
    known, rarity = known[commonest], (1 + np.log(len(cases) / counts[commonest])).astype(np.float32)
    steps = [weighed(keys, known, rarity) for own in seen for keys in own]
    probes = ((case, probe) for case in cases for page in Lesson(renderer, case).examples for probe in page.probes)
    timings, weights = zip(*((np.array(probe.timings, np.int8), case.weight) for case, probe in probes), strict=True)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = _Network(len(known), labels := torch.from_numpy(np.stack(timings)))
        _fit(network, steps, labels, torch.tensor(weights))
    return Phrases(known, rarity, *(part.detach().numpy() for part in network.parts()))


class _Network(nn.Module):
    """As in the readout's head, a score is a sum of evidence for its tool, for its timing, and for the pair."""

    def __init__(self, keys: int, timings: Tensor) -> None:
        super().__init__()
        self.table = nn.Parameter(0.02 * torch.randn(keys, _WIDTH))
        shapes = (timings.shape[1], 3), (timings.shape[1], 1), (1, 3)
        self.terms = nn.ParameterList(0.05 * torch.randn(*shape, _WIDTH) for shape in shapes)
        counts = torch.stack([(timings == timing).sum(0) for timing in Timing], -1)
        # A tool that was never judged starts as a rare one.
        self.bias = nn.Parameter(((counts[:, : Timing.WAIT] + 0.5) / (counts[:, Timing.WAIT :] + 100)).log().flatten())

    def parts(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.table, (self.terms[0] + self.terms[1] + self.terms[2]).flatten(0, 1), self.bias

    def forward(self, steps: Sequence[tuple[Keys, Floats]]) -> Tensor:
        table, readout, bias = self.parts()
        rows, weights = (torch.from_numpy(np.concatenate(part)) for part in zip(*steps, strict=True))
        starts = torch.tensor([0, *accumulate(len(own) for own, _ in steps[:-1])])
        kept = dropout(weights, _KEYS_DROPPED)
        hidden = nn.functional.embedding_bag(rows, table, starts, mode="sum", per_sample_weights=kept).relu()
        return pad((dropout(hidden, _UNITS_DROPPED) @ readout.T + bias).unflatten(1, (-1, 3)), (0, 1)).log_softmax(-1)


def _fit(network: _Network, steps: Sequence[tuple[Keys, Floats]], timings: Tensor, weights: Tensor) -> None:
    size = max(16, min(_BATCH, _EPOCHS * len(steps) // _FEWEST_UPDATES))
    batches = [batch for _ in range(_EPOCHS) for batch in torch.randperm(len(steps)).split(size)]
    optimizer = torch.optim.Adam(network.parameters(), _RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for batch in batches:
        losses = timing_loss(network([steps[step] for step in batch.tolist()]), timings[batch].long())
        (losses.sum(1) * weights[batch]).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
