"""Supervised LoRA training on whole conversations, within a time limit, resumable."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from pathlib import Path
from random import Random
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.helpers import disable_input_dtype_casting
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from oncue.agent.embedded.attention import Span, visibility
from oncue.agent.embedded.network import Network
from oncue.agent.labels import LabelTable, Timing
from oncue.core.errors import Unavailable
from oncue.core.settings import LearnSettings
from oncue.learner.examples import UNKNOWN, Example

_PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
_CHECKPOINT_SECONDS = 30
_WARM_UP = 0.03
_FORESIGHT_WEIGHT = 0.3  # whether a call is five or seven messages away is mostly noise
_RECOMPUTE_ABOVE = 2200  # tokens in a pass; beyond this, activations are recomputed rather than kept
_FEWEST_VISITS = 400  # a small log is repeated until the adapter has had about this many conversations
_MOST_EPOCHS = 20

Teach = Callable[[int, Random], list[Example]]
"""The examples of the conversation with a given number, varied by a random generator."""


def hidden_states(network: Network, examples: Sequence[Example]) -> Sequence[Tensor]:
    spans = [Span(visibility(network.tensor(e.branches), network.tensor(e.forks), 0, network.dtype)) for e in examples]
    tokens = [token for example in examples for token in example.tokens]
    positions = [position for example in examples for position in example.positions]
    return network.hidden(tokens, positions, spans).split_with_sizes([len(example.tokens) for example in examples])


def summed_loss(network: Network, labels: LabelTable, examples: Sequence[Example]) -> Tensor:
    pairs = list(zip(examples, hidden_states(network, examples), strict=True))
    probes = [probe for example in examples for probe in example.probes]
    at_probes = torch.cat([states[network.tensor([p.index for p in example.probes])] for example, states in pairs])
    before_values = torch.cat([states[network.tensor(example.written) - 1] for example, states in pairs])
    values = network.tensor([example.tokens[index] for example in examples for index in example.written])
    loss = cross_entropy(network.model.get_output_embeddings()(before_values).float(), values, reduction="sum")
    if not probes:
        return loss
    with torch.autocast(network.device.type, enabled=False):
        logits = at_probes.float() @ network.label_weights(labels.tokens).T
    margins = logits[:, 1:] - logits[:, :1]
    timings, withdraw = network.tensor([p.timings for p in probes]), network.tensor([p.withdraw for p in probes])
    weights = torch.tensor([probe.weight for probe in probes], device=network.device)
    loss = loss + (timing_loss(margins[:, 1:].unflatten(1, (-1, 3)), timings).sum(1) * weights).sum()
    known = withdraw != UNKNOWN
    return loss + binary_cross_entropy_with_logits(margins[known, 0], withdraw[known].float(), reduction="sum")


def timing_loss(margins: Tensor, timings: Tensor) -> Tensor:
    """Cross-entropy of each tool's four timings, with less weight on telling `coming` from `wait`."""
    log_chances = torch.nn.functional.pad(margins, (0, 1)).log_softmax(-1)
    exact = log_chances.gather(-1, timings.clamp(min=0)[..., None])[..., 0]
    coarse = torch.where(timings >= Timing.COMING, log_chances[..., Timing.COMING :].logsumexp(-1), exact)
    return -torch.lerp(coarse, exact, _FORESIGHT_WEIGHT) * (timings != UNKNOWN)


class WarmStart:
    def __init__(self, network: Network, labels: LabelTable, settings: LearnSettings, checkpoint: Path) -> None:
        self._network, self._labels, self._settings, self._checkpoint = network, labels, settings, checkpoint
        torch.manual_seed(settings.seed)
        config = LoraConfig(
            r=settings.rank, lora_alpha=2 * settings.rank, target_modules=_PROJECTIONS, task_type="CAUSAL_LM"
        )
        self.adapter: Any = get_peft_model(network.model, config, revision=network.revision)
        self._weights = {name: weight for name, weight in self.adapter.named_parameters() if weight.requires_grad}
        self._optimizer = torch.optim.AdamW(self._weights.values(), betas=(0.9, 0.98), weight_decay=0.05, fused=True)
        self.visits, self.seconds = 0, 0.0
        if checkpoint.exists():
            saved = torch.load(checkpoint, map_location=network.device, weights_only=True)
            self.adapter.load_state_dict(saved["weights"], strict=False)
            self._optimizer.load_state_dict(saved["optimizer"])
            self.visits, self.seconds = saved["visits"], saved["seconds"]

    def run(self, conversations: int, teach: Teach) -> Iterator[tuple[float, float]]:
        """Train, giving the share done and the loss after each update.

        The share is of the planned epochs or of the time allowed, whichever is further along. The learning rate
        follows it, so a slow machine still ends on a settled adapter.
        """
        settings = self._settings
        epochs = max(settings.epochs, min(_MOST_EPOCHS, _FEWEST_VISITS // conversations))

        def done() -> float:
            return min(1.0, max(self.visits / (epochs * conversations), self.seconds / (60 * settings.max_minutes)))

        saved = self.seconds
        while done() < 1:
            started, before = time.monotonic(), done()
            batch: list[Example] = []
            while sum(len(example.tokens) for example in batch) < settings.batch_tokens and done() < 1:
                epoch, place = divmod(self.visits, conversations)
                batch += teach(
                    _order(settings.seed, epoch, conversations)[place], Random(f"{settings.seed} {self.visits}")
                )
                self.visits += 1
            middle = (before + done()) / 2
            loss = self._update(batch, settings.learning_rate * min(middle / _WARM_UP, (1 - middle) / (1 - _WARM_UP)))
            self.seconds += time.monotonic() - started
            if self.seconds - saved > _CHECKPOINT_SECONDS or done() == 1:
                self.save()
                saved = self.seconds
            yield done(), loss

    def save(self) -> None:
        state = {"weights": self._weights, "optimizer": self._optimizer.state_dict()}
        partial = self._checkpoint.with_suffix(".partial")
        torch.save(state | {"visits": self.visits, "seconds": self.seconds}, partial)
        partial.replace(self._checkpoint)

    def _update(self, batch: list[Example], rate: float) -> float:
        total = 0.0
        steps = max(1, sum(len(example.probes) for example in batch))
        for group in _passes(batch, self._settings.batch_tokens):
            self._recompute(sum(len(example.tokens) for example in group) > _RECOMPUTE_ABOVE)
            with disable_input_dtype_casting(self.adapter), self._autocast():
                loss = summed_loss(self._network, self._labels, group) / steps
                loss.backward()
            total += loss.item()
        if not torch.nn.utils.clip_grad_norm_(self._weights.values(), 1.0).isfinite():
            raise Unavailable("Training diverged. Lower learn.learning_rate, or set model.dtype to float32.")
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        return total

    def _autocast(self) -> AbstractContextManager[Any]:
        """The adapter's weights stay in float32, where small updates are not rounded away."""
        return torch.autocast(self._network.device.type, torch.bfloat16, self._network.dtype == torch.bfloat16)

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
