"""Two ways to sample the arguments of a group's ready actions."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future

import torch

from oncue.agent.arguments import fill, form
from oncue.agent.embedded.cache import Sheet
from oncue.agent.embedded.job import Job, Request, advance
from oncue.agent.embedded.passes import Eager
from oncue.agent.embedded.writer import Lexicon
from oncue.learner.rewards import Proposal
from oncue.learner.student import Output, Student
from oncue.learner.turn_grpo.episode import Episode, Pick

Ready = Mapping[tuple[int, str], Sequence[int]]
_OTHER = "\N{REPLACEMENT CHARACTER}"


@torch.no_grad()
def sample_along_references(episode: Episode, ready: Ready, student: Student, output: Output, lexicon: Lexicon) -> None:
    """With no generation, for rewards that ask only whether a value is the reference's.

    The training pass has read the reference. A member samples along it, and once it draws another token its value
    counts as wrong, so that token ends it. Where there is no reference, arguments cannot change the reward.
    """
    found = {}
    for turn, tool in ready:
        reference, values = episode.lesson.references.get((episode.ends[turn], tool), ({}, []))
        found[turn, tool] = (
            reference,
            [one for one in values if episode.masks.add(one.slot.grammar, one.indexes, lexicon)],
        )
    drawn: dict[int, list[int]] = {}
    if indexes := [index for _, values in found.values() for value in values for index in value.indexes]:
        chances = episode.masks.log_probs(student, output, indexes).exp().cpu()
        tokens = chances.multinomial(max(map(len, ready.values())), replacement=True, generator=episode.generator)
        drawn = dict(zip(indexes, tokens.tolist(), strict=True))
    for (turn, tool), members in ready.items():
        reference, values = found[turn, tool]
        for place, member in enumerate(members):
            arguments = dict(reference)
            for value in values:
                for index in value.indexes:
                    episode.picks.append(Pick(turn, member, index, drawn[index][place]))
                    if drawn[index][place] != episode.page.tokens[index]:
                        arguments[value.slot.name] = _OTHER
                        break
            episode.propose(turn, member, Proposal(tool, True, arguments))


@torch.no_grad()
def sample_by_writing(episode: Episode, ready: Ready, student: Student, lexicon: Lexicon) -> None:
    """Decode whole values, as a server does but at temperature 1, and add each distinct call to the page."""
    lesson, network = episode.lesson, student.network
    renderer, sheet, passes = lesson.renderer, Sheet(network), Eager(network, student.labels)
    for (turn, tool), members in sorted(ready.items()):
        end, slots = episode.ends[turn], renderer.slots[tool]
        evidence, likely = lesson.evidence(end), [one.arguments for one in episode.turns[turn].references]
        blank = form(tool, renderer, evidence, likely)
        seed = int(torch.randint(2**62, (), generator=episode.generator))
        job = Job(Request("", lesson.prompt.through(end), [blank] * len(members), Future(), seed), sheet, lexicon)
        while slots and not job.reading:
            advance(passes, [job], alone=True)
        added: dict[str, list[int]] = {}
        for member, values in zip(members, job.reading.values if job.reading else [[]] * len(members), strict=True):
            if slots and repr(values) not in added:
                branch, added[repr(values)] = lesson.branch(end), []
                branch.extend(blank.header)
                for slot, field, tokens in zip(slots, blank.fields, values, strict=True):
                    if tokens:
                        start = branch.extend(field.key + tokens) + len(field.key)
                        episode.masks.add(slot.grammar, range(start, start + len(tokens)), lexicon)
                        added[repr(values)] += range(start, start + len(tokens))
            episode.picks += (
                Pick(turn, member, index, episode.page.tokens[index]) for index in added.get(repr(values), [])
            )
            call = fill(tool, values, renderer, evidence)
            episode.propose(turn, member, Proposal(tool, not call.missing, call.arguments))
