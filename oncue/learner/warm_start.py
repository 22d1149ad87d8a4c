"""Supervised LoRA training on whole conversations, within a time limit, resumable."""

import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from random import Random
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.helpers import disable_input_dtype_casting

from oncue.agent.embedded.network import Network
from oncue.core.errors import Unavailable
from oncue.core.settings import LearnSettings
from oncue.learner.curriculum import Curriculum
from oncue.learner.examples import Example
from oncue.learner.head import Head
from oncue.learner.loss import hidden_states, label_logits, summed_loss

_PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
_CHECKPOINT_SECONDS = 30
_WARM_UP = 0.03
_HEAD_RATE = 1e-3
_RECOMPUTE_ABOVE = 1400  # tokens in a pass; beyond this, activations are recomputed rather than kept
_FEWEST_VISITS = 400  # a small log is repeated until the adapter has had about this many conversations
_MOST_EPOCHS = 20


class WarmStart:
    def __init__(self, network: Network, curriculum: Curriculum, settings: LearnSettings, checkpoint: Path) -> None:
        self._network, self._curriculum, self._settings, self._checkpoint = network, curriculum, settings, checkpoint
        self._labels = curriculum.renderer.format.labels
        self.head = Head(len(self._labels), len(curriculum.renderer.format.tools)).to(network.device)
        self._start_head()
        torch.manual_seed(settings.seed)
        config = LoraConfig(
            r=settings.rank, lora_alpha=2 * settings.rank, target_modules=_PROJECTIONS, task_type="CAUSAL_LM"
        )
        self.adapter: Any = get_peft_model(network.model, config, revision=network.revision)
        self._weights = {name: weight for name, weight in self.adapter.named_parameters() if weight.requires_grad}
        groups = [
            {"params": list(self._weights.values()), "peak": settings.learning_rate},
            {"params": list(self.head.parameters()), "peak": _HEAD_RATE},
        ]
        self._optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.05, fused=True)
        self.visits, self.seconds = 0, 0.0
        if checkpoint.exists():
            saved = torch.load(checkpoint, map_location=network.device, weights_only=True)
            self.adapter.load_state_dict(saved["weights"], strict=False)
            self.head.load_state_dict(saved["head"])
            self._optimizer.load_state_dict(saved["optimizer"])
            self.visits, self.seconds = saved["visits"], saved["seconds"]

    def run(self) -> Iterator[tuple[float, float]]:
        """Train, giving the share done and the loss after each update.

        The share is of the planned epochs or of the time allowed, whichever is further along. The learning rate
        follows it, so a slow machine still ends on a settled adapter.
        """
        settings, conversations = self._settings, len(self._curriculum)
        epochs = max(settings.epochs, min(_MOST_EPOCHS, _FEWEST_VISITS // conversations))

        def done() -> float:
            return min(1.0, max(self.visits / (epochs * conversations), self.seconds / (60 * settings.max_minutes)))

        saved = self.seconds
        while done() < 1:
            started, before = time.monotonic(), done()
            batch: list[Example] = []
            while sum(len(example.tokens) for example in batch) < settings.batch_tokens and done() < 1:
                epoch, place = divmod(self.visits, conversations)
                batch += self._curriculum.teach(
                    _order(settings.seed, epoch, conversations)[place], Random(f"{settings.seed} {self.visits}")
                )
                self.visits += 1
            middle = (before + done()) / 2
            loss = self._update(batch, min(middle / _WARM_UP, (1 - middle) / (1 - _WARM_UP)))
            self.seconds += time.monotonic() - started
            if self.seconds - saved > _CHECKPOINT_SECONDS or done() == 1:
                self.save()
                saved = self.seconds
            yield done(), loss

    def save(self) -> None:
        state = {"weights": self._weights, "head": self.head.state_dict(), "optimizer": self._optimizer.state_dict()}
        partial = self._checkpoint.with_suffix(".partial")
        torch.save(state | {"visits": self.visits, "seconds": self.seconds}, partial)
        partial.replace(self._checkpoint)

    @torch.no_grad()
    def _start_head(self) -> None:
        numbers = _order(self._settings.seed, 0, len(self._curriculum))[:300]
        sample = [page for number in numbers for page in self._curriculum.teach(number, Random(number))]
        logits = [
            label_logits(self._network, self._labels, [e], hidden_states(self._network, [e])) for e in sample[:12]
        ]
        timings = [probe.timings for example in sample for probe in example.probes]
        self.head.start_from(torch.cat(logits), self._network.tensor(timings))

    def _update(self, batch: list[Example], share_of_peak: float) -> float:
        total = 0.0
        steps = max(1, sum(len(example.probes) for example in batch))
        for group in _passes(batch, self._settings.batch_tokens):
            self._recompute(sum(len(example.tokens) for example in group) > _RECOMPUTE_ABOVE)
            with disable_input_dtype_casting(self.adapter):
                loss = summed_loss(self._network, self._labels, self.head, group) / steps
                loss.backward()
            total += loss.item()
        if not torch.nn.utils.clip_grad_norm_([*self._weights.values(), *self.head.parameters()], 1.0).isfinite():
            raise Unavailable("Training diverged. Lower learn.learning_rate, or set model.dtype to float32.")
        for weights in self._optimizer.param_groups:
            weights["lr"] = weights["peak"] * share_of_peak
        self._optimizer.step()
        self._optimizer.zero_grad()
        return total

    def _recompute(self, wanted: bool) -> None:
        model = self._network.model
        if wanted != model.is_activation_checkpointing:
            (model.activation_checkpointing_enable if wanted else model.activation_checkpointing_disable)()
            model.train(wanted)


@lru_cache(1)
def _order(seed: int, epoch: int, count: int) -> list[int]:
    return Random(f"{seed} epoch {epoch}").sample(range(count), count)


def _passes(batch: list[Example], tokens: int) -> Iterator[list[Example]]:
    """Split a batch so that one pass holds at most `tokens`, or else a single example."""
    group: list[Example] = []
    for example in batch:
        if group and sum(len(other.tokens) for other in [*group, example]) > tokens:
            yield group
            group = []
        group.append(example)
    if group:
        yield group
