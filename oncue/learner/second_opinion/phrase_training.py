"""Training the second opinion. That takes minutes at most, so every run starts it afresh."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from random import Random
from typing import NamedTuple

import numpy as np
import torch

from oncue.agent.clues import RECENT, Clues, Keys, Note, weighed
from oncue.agent.encoder import Encoder
from oncue.agent.phrases import Phrases, Weights
from oncue.agent.prompt import Renderer
from oncue.agent.readout import Floats
from oncue.agent.windows import step_ends
from oncue.core.facts import Fact
from oncue.core.settings import LearnSettings
from oncue.learner.cases import Case
from oncue.learner.lessons.lesson import Lesson
from oncue.learner.second_opinion.phrase_network import PhraseNetwork, Stretch

_MOST_STEPS = 100_000  # they are held in memory
_MOST_KEYS = 20_000
_FEWEST_CONVERSATIONS = 3  # a rarer phrase teaches nothing, and may be somebody's own
_EPOCHS, _BATCH, _RATE, _DECAY = 16, 32, 4e-3, 0.6
_FEWEST_UPDATES, _MOST_UPDATES = 300, 1200
_TIME_SHARE = 0.2  # of the warm start's limit; after that no further network is begun


class _Trail(NamedTuple):
    """All the notes of a conversation, and each step's last."""

    notes: list[Note]
    ends: list[int]


def opinions(phrases: Phrases, facts: Sequence[Fact]) -> Floats:
    """After each step, just as serving would give them."""
    notes, ends = _trail(facts)
    return np.stack([phrases(notes[max(0, end + 1 - RECENT) : end + 1]) for end in ends])


def train_phrases(
    renderer: Renderer,
    cases: Sequence[Case],
    settings: LearnSettings,
    encoder: Encoder | None,
    tell: Callable[[float, str], None] = lambda *_: None,
) -> Phrases | None:
    """None if no network is wanted, or there are too few conversations."""
    if not (networks := settings.second_opinion.networks):
        return None
    cases = Random(settings.seed).sample(cases, len(cases))
    totals = accumulate(len(step_ends(case.facts)) for case in cases)
    cases = [case for case, total in zip(cases, totals, strict=True) if total <= _MOST_STEPS and case.facts]
    if len(cases) < _FEWEST_CONVERSATIONS:
        return None
    trails = [_trail(case.facts) for case in cases]
    known, rarity = _common_keys(trails)
    meanings, centre, scale = _meanings([note for trail in trails for note in trail.notes], encoder)
    by_case = zip(cases, trails, meanings.split_with_sizes([len(trail.notes) for trail in trails]), strict=True)
    stretches = [one for parts in by_case for one in _stretches(renderer, known, rarity, *parts)]
    timings, trained = torch.cat([one.timings for one in stretches]), []
    deadline = time.monotonic() + _TIME_SHARE * 60 * settings.max_minutes
    with torch.random.fork_rng([]):
        torch.manual_seed(settings.seed)
        for number in range(networks):
            network = PhraseNetwork(torch.from_numpy(known >= 0), len(centre), timings)
            for done in _fit(network, stretches):
                tell((number + done) / networks, "")
            trained.append(network.parts())
            if time.monotonic() > deadline:
                break
    parts = {name: np.stack([one[name].detach().numpy() for one in trained]) for name in trained[0]}
    return Phrases(Weights(known, rarity, centre, **parts | {"meanings": scale * parts["meanings"]}), encoder)


def _trail(facts: Sequence[Fact]) -> _Trail:
    clues, ends = Clues(), set(step_ends(facts))
    trail = _Trail(list(clues.notes), [])
    for index, fact in enumerate(facts):
        clues.add(fact)
        if clues.notes[-1] is not trail.notes[-1]:
            trail.notes.append(clues.notes[-1])
        if index in ends:
            trail.ends.append(len(trail.notes) - 1)
    return trail


def _common_keys(trails: Sequence[_Trail]) -> tuple[Keys, Floats]:
    own = [np.unique(np.concatenate([note.keys() for note in trail.notes])) for trail in trails]
    known, counts = np.unique(np.concatenate(own), return_counts=True)
    commonest = np.sort(np.argsort(-counts, kind="stable")[: min(_MOST_KEYS, (counts >= _FEWEST_CONVERSATIONS).sum())])
    return known[commonest], (1 + np.log(len(trails) / counts[commonest])).astype(np.float32)


def _meanings(notes: Sequence[Note], encoder: Encoder | None) -> tuple[torch.Tensor, Floats, float]:
    """Standardised, and 0 where nothing was said; then the centre and the scale of that."""
    texts = list(dict.fromkeys(note.text for note in notes if note.text))
    if not encoder or not texts:
        return torch.zeros(len(notes), 0), np.zeros(0, np.float32), 1
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        vectors = np.stack(list(pool.map(encoder, texts)))
    centre, scale = vectors.mean(0), encoder.width**0.5
    found = dict(zip(texts, (vectors - centre) * scale, strict=True)) | {"": 0 * centre}
    return torch.from_numpy(np.stack([found[note.text] for note in notes])), centre, scale


def _stretches(
    renderer: Renderer, known: Keys, rarity: Floats, case: Case, trail: _Trail, meanings: torch.Tensor
) -> Iterator[Stretch]:
    probes = [probe for page in Lesson(renderer, case).examples for probe in page.probes]
    timings, ends = torch.tensor([probe.timings for probe in probes], dtype=torch.int8), torch.tensor(trail.ends)
    for start in range(0, len(trail.notes), RECENT):
        notes, steps = slice(start, start + RECENT), (start <= ends) & (ends < start + RECENT)
        rows, weights = zip(*(weighed(note.keys(), known, rarity) for note in trail.notes[notes]), strict=True)
        keys = (torch.from_numpy(np.concatenate(part)) for part in (rows, weights, [list(map(len, rows))]))
        if steps.any():
            yield Stretch._make([*keys, meanings[notes], ends[steps] - start, timings[steps], case.weight])


def _fit(network: PhraseNetwork, stretches: Sequence[Stretch]) -> Iterator[float]:
    """A batch holds stretches of about one length, so that little of it is padding."""
    size, batches = max(1, min(_BATCH, _EPOCHS * len(stretches) // _FEWEST_UPDATES)), []
    lengths = torch.tensor([float(len(one.counts)) for one in stretches])
    for _ in range(_EPOCHS):
        alike = (lengths * (1 + 0.3 * torch.rand(len(lengths)))).argsort().split(size)
        batches += [[stretches[n] for n in alike[place].tolist()] for place in torch.randperm(len(alike)).tolist()]
    del batches[_MOST_UPDATES:]
    optimizer = torch.optim.AdamW(network.parameters(), _RATE, weight_decay=_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for number, batch in enumerate(batches, 1):
        network.learn(batch, 0.5 / (size * lengths.mean().item()))
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        yield number / len(batches)
