"""The model in training: a LoRA adapter and a readout on a frozen base, and one forward pass over examples."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import torch
from peft import LoraConfig, get_peft_model
from peft.helpers import disable_input_dtype_casting
from torch import Tensor

from oncue.agent.embedded.attention import NAME, Span, visibility
from oncue.agent.embedded.network import Network
from oncue.agent.embedded.weights import load_weights
from oncue.agent.readout import Readout
from oncue.core.settings import LearnSettings
from oncue.learner.head import Head
from oncue.learner.lessons.curriculum import Curriculum
from oncue.learner.lessons.pages import Example

_PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


class Output(NamedTuple):
    """Of one example."""

    hidden: Tensor  # by token
    logits: Tensor  # of the labels, by probe
    scores: Tensor  # the readout's, by probe

    @property
    def timings(self) -> Tensor:
        """Log-probabilities: probes x tools x `Timing`."""
        return torch.nn.functional.pad(self.scores[:, 1:].unflatten(1, (-1, 3)), (0, 1)).log_softmax(-1)


class Student:
    def __init__(
        self, network: Network, curriculum: Curriculum, settings: LearnSettings, parent: Path | None = None
    ) -> None:
        self.network, self.labels = network, curriculum.renderer.format.labels
        self.head = Head(len(self.labels), len(curriculum.renderer.format.tools)).to(network.device)
        torch.manual_seed(settings.seed)
        config = LoraConfig(
            r=settings.rank, lora_alpha=2 * settings.rank, target_modules=_PROJECTIONS, task_type="CAUSAL_LM"
        )
        self.adapter: Any = get_peft_model(network.model, config, revision=network.revision)
        self.weights = {name: weight for name, weight in self.adapter.named_parameters() if weight.requires_grad}
        network.mixed = network.dtype == torch.bfloat16
        if parent:
            load_weights(self.adapter, parent)
        self._start_head(curriculum, Random(settings.seed))
        if parent:
            self.head.go_on_from(Readout.load(parent))

    def save(self, folder: Path) -> None:
        self.adapter.save_pretrained(folder, save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)

    def parameters(self) -> list[Tensor]:
        return [*self.weights.values(), *self.head.parameters()]

    def __call__(self, examples: Sequence[Example]) -> list[Output]:
        hidden = hidden_states(self.network, examples)
        logits = label_logits(self.network, self.labels, examples, hidden)
        sizes = [len(example.probes) for example in examples]
        return list(map(Output, hidden, logits.split_with_sizes(sizes), self.head(logits).split_with_sizes(sizes)))

    def vocabulary_logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.network.model.get_output_embeddings()(hidden).float()
        return logits

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Around passes, and their backward passes, which may repeat them."""
        with disable_input_dtype_casting(self.adapter):
            yield

    @contextmanager
    def as_stock_model(self) -> Iterator[Any]:
        """With ordinary attention, for a trainer that pads its batches."""
        model = self.network.model
        model.set_attn_implementation("sdpa")
        try:
            yield self.adapter
        finally:
            model.set_attn_implementation(NAME)
            model.activation_checkpointing_disable()
            self.adapter.eval().zero_grad()

    @contextmanager
    def wearing(self, values: Sequence[Tensor]) -> Iterator[None]:
        """With other values in its parameters, and no gradients."""
        own = [parameter.data for parameter in self.parameters()]
        try:
            self._assign(values)
            with torch.no_grad():
                yield
        finally:
            self._assign(own)

    def _assign(self, values: Sequence[Tensor]) -> None:
        for parameter, value in zip(self.parameters(), values, strict=True):
            parameter.data = value

    @torch.no_grad()
    def _start_head(self, curriculum: Curriculum, rng: Random) -> None:
        numbers = rng.sample(range(len(curriculum)), min(300, len(curriculum)))
        sample = [page for number in numbers for page in curriculum.teach(number, rng).examples]
        network, probes = self.network, [probe for example in sample for probe in example.probes]
        logits = [label_logits(network, self.labels, [e], hidden_states(network, [e])) for e in sample[:12]]
        targets = zip(*((probe.timings, probe.withdraw, probe.upcoming) for probe in probes), strict=True)
        self.head.start_from(torch.cat(logits), *map(network.tensor, targets))


def hidden_states(network: Network, examples: Sequence[Example]) -> Sequence[Tensor]:
    spans = [Span(visibility(example.branches, example.forks, 0)) for example in examples]
    tokens = [token for example in examples for token in example.tokens]
    positions = [position for example in examples for position in example.positions]
    return network.hidden(tokens, positions, spans).split_with_sizes([len(example.tokens) for example in examples])


def label_logits(network: Network, labels: list[int], examples: Sequence[Example], hidden: Sequence[Tensor]) -> Tensor:
    rows = [states[network.tensor([p.index for p in e.probes])] for e, states in zip(examples, hidden, strict=True)]
    return torch.cat(rows).float() @ network.label_weights(labels).T
