"""The GRPO objective: at every logged turn, sample a group of decisions, reward them, and favour the better ones."""

from collections.abc import Sequence
from random import Random

import torch
from torch import Tensor

from oncue.agent.embedded.writer import Lexicon
from oncue.core.settings import GrpoSettings
from oncue.learner.grpo import clipped_loss, group_advantages, trajectory_advantages
from oncue.learner.lessons.curriculum import Curriculum
from oncue.learner.student import Output, Student
from oncue.learner.turn_grpo.blend import Blend
from oncue.learner.turn_grpo.episode import Episode
from oncue.learner.turn_grpo.sampling import sample_along_references, sample_by_writing
from oncue.learner.warm_start import supervised_loss


class TurnGrpo:
    def __init__(self, student: Student, curriculum: Curriculum, settings: GrpoSettings, blend: Blend) -> None:
        self._student, self._curriculum, self._settings, self._blend = student, curriculum, settings, blend
        self.updates = settings.updates
        self._lexicon = Lexicon(student.network.tokenizer, student.network.model.config.vocab_size)
        self._start = [parameter.detach().clone() for parameter in student.parameters()] if settings.kl else []

    def draw(self, number: int, rng: Random, done: float) -> list[Episode]:
        lesson = self._curriculum.teach(number, rng)
        if not self._blend.reads_arguments:
            lesson.add_references()
        return [
            Episode(lesson, page, torch.Generator().manual_seed(rng.getrandbits(63)), done) for page in lesson.examples
        ]

    def prepare(self, drawn: Sequence[Episode]) -> Sequence[Episode]:
        for episode in drawn if self._blend.reads_arguments else ():  # else all is sampled inside the training pass
            with torch.no_grad():
                ready = episode.sample_timings(self._student([episode.page])[0], self._settings.group)
            sample_by_writing(episode, ready, self._student, self._lexicon)
            self._reward(episode)
        return drawn

    def loss(self, items: Sequence[Episode]) -> Tensor:
        student, settings, pages = self._student, self._settings, [episode.page for episode in items]
        starts: Sequence[Output | None] = [None] * len(items)
        if settings.kl and items[0].reference is None:
            with student.wearing(self._start):
                starts = student(pages)
        outputs = student(pages)
        losses = [self._loss(*parts) for parts in zip(items, outputs, starts, strict=True)]
        anchor = settings.supervised * supervised_loss(student, pages, outputs) if settings.supervised else 0
        logged = sum(episode.logged_gain(output) for episode, output in zip(items, outputs, strict=True))
        return torch.stack(losses).sum() / settings.group - logged + anchor

    def figures(self, batch: Sequence[Episode]) -> dict[str, float]:
        rewards = torch.cat([episode.rewards for episode in batch if episode.rewards is not None])
        return {
            "reward": rewards.nanmean().nan_to_num().item(),
            "groups": len(rewards),
            "opportunities": sum(any(one.open for one in turn.references) for e in batch for turn in e.turns),
            "groups_that_acted": sum(any(group) for episode in batch for group in episode.decisions),
            "groups_with_signal": group_advantages(rewards).any(-1).sum().item(),
            "dropped_groups": rewards.isnan().any(-1).sum().item(),
        }

    def _loss(self, episode: Episode, output: Output, start: Output | None) -> Tensor:
        student, settings = self._student, self._settings
        if (rewards := episode.rewards) is None:
            ready = episode.sample_timings(output, settings.group)
            sample_along_references(episode, ready, student, output, self._lexicon)
            rewards = self._reward(episode)
        log_probs = episode.log_probs(student, output)
        if episode.old is None:
            episode.old = log_probs.detach()
            episode.reference = episode.log_probs(student, start) if start else None
        normalise = group_advantages if settings.level == "turn" else trajectory_advantages
        advantages = episode.spread(normalise(rewards, scale=settings.scale)).to(log_probs.device)
        return clipped_loss(log_probs, episode.old, advantages, settings.clip, episode.reference, settings.kl).sum()

    def _reward(self, episode: Episode) -> Tensor:
        groups = list(zip(episode.turns, episode.decisions, strict=True))
        episode.rewards = torch.from_numpy(self._blend(groups, episode.done))
        return episode.rewards
