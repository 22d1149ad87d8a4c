"""The supervised loss: every step's timing, every call-off and every argument, from one forward pass."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from oncue.agent.embedded.attention import Span, visibility
from oncue.agent.embedded.network import Network
from oncue.agent.timing import Timing
from oncue.learner.examples import UNKNOWN, Example
from oncue.learner.head import Head

_FORESIGHT_WEIGHT = 0.3  # whether a call is five or seven messages away is mostly noise


def hidden_states(network: Network, examples: Sequence[Example]) -> Sequence[Tensor]:
    spans = [Span(visibility(network.tensor(e.branches), network.tensor(e.forks), 0, network.dtype)) for e in examples]
    tokens = [token for example in examples for token in example.tokens]
    positions = [position for example in examples for position in example.positions]
    # The adapter's weights stay in float32, where small updates are not rounded away.
    with torch.autocast(network.device.type, torch.bfloat16, enabled=network.dtype == torch.bfloat16):
        return network.hidden(tokens, positions, spans).split_with_sizes([len(example.tokens) for example in examples])


def label_logits(network: Network, labels: list[int], examples: Sequence[Example], hidden: Sequence[Tensor]) -> Tensor:
    rows = [states[network.tensor([p.index for p in e.probes])] for e, states in zip(examples, hidden, strict=True)]
    return torch.cat(rows).float() @ network.label_weights(labels).T


def summed_loss(network: Network, labels: list[int], head: Head, examples: Sequence[Example]) -> Tensor:
    hidden = hidden_states(network, examples)
    rows = [states[network.tensor(example.written) - 1] for example, states in zip(examples, hidden, strict=True)]
    values = network.tensor([example.tokens[index] for example in examples for index in example.written])
    loss = cross_entropy(network.model.get_output_embeddings()(torch.cat(rows)).float(), values, reduction="sum")
    probes = [probe for example in examples for probe in example.probes]
    if not probes:
        return loss
    scores = head(label_logits(network, labels, examples, hidden))
    timings, withdraw = network.tensor([p.timings for p in probes]), network.tensor([p.withdraw for p in probes])
    weights = torch.tensor([probe.weight for probe in probes], device=network.device)
    loss = loss + (timing_loss(scores[:, 1:].unflatten(1, (-1, 3)), timings).sum(1) * weights).sum()
    known = withdraw != UNKNOWN
    return loss + binary_cross_entropy_with_logits(scores[known, 0], withdraw[known].float(), reduction="sum")


def timing_loss(margins: Tensor, timings: Tensor) -> Tensor:
    """Cross-entropy of each tool's four timings, with less weight on telling `coming` from `wait`."""
    log_chances = torch.nn.functional.pad(margins, (0, 1)).log_softmax(-1)
    exact = log_chances.gather(-1, timings.clamp(min=0)[..., None])[..., 0]
    coarse = torch.where(timings >= Timing.COMING, log_chances[..., Timing.COMING :].logsumexp(-1), exact)
    return -torch.lerp(coarse, exact, _FORESIGHT_WEIGHT) * (timings != UNKNOWN)
