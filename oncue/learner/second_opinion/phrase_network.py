"""One network of the second opinion, while it is being trained. `agent/phrases.py` serves the same function."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, gelu, normalize, pad
from torch.nn.utils.rnn import pad_sequence

from oncue.learner.head import base_rates
from oncue.learner.warm_start import timing_loss

_WIDTH, _HEADS = 192, 4
_PHRASES_DROPPED, _MEANINGS_DROPPED, _STATES_DROPPED, _UNITS_DROPPED = 0.6, 0.3, 0.2, 0.3
_PHRASE_GAIN, _COURSE_GAIN = 1.5, 3.0
_NUDGE, _FORESIGHT = 1.0, 5.0


class Stretch(NamedTuple):
    """Notes in a row, no more than serving shows the network, and the steps that end among them."""

    rows: Tensor  # of all their keys
    weights: Tensor
    counts: Tensor  # of keys, by note
    meanings: Tensor  # by note
    ends: Tensor  # each step's last note
    timings: Tensor  # step x tool
    weight: float


class PhraseNetwork(nn.Module):
    """As in the readout's head, a score is a sum of evidence for its tool, for its timing, and for the pair."""

    def __init__(self, phrases: Tensor, meanings: int, timings: Tensor) -> None:
        """`phrases` says which keys are not of the course, and `meanings` is the width of the encoder's vectors."""
        super().__init__()
        self._dropped, self._gains = _PHRASES_DROPPED * phrases, torch.where(phrases, _PHRASE_GAIN, _COURSE_GAIN)
        self.table = nn.Parameter(0.05 * torch.randn(len(phrases), _WIDTH))
        self.meanings = nn.Parameter(0.015 * torch.randn(meanings, _WIDTH))
        self.gru, self.heed = nn.GRU(_WIDTH, _WIDTH, batch_first=True), nn.Linear(_WIDTH, _HEADS, bias=False)
        self.mixing = nn.Linear(4 * _WIDTH, 2 * _WIDTH)
        self.foresight = nn.Parameter(0.035 * torch.randn(2 * _WIDTH, meanings))
        shapes = (timings.shape[1], 3), (timings.shape[1], 1), (1, 3)
        self.terms = nn.ParameterList(0.035 * torch.randn(*shape, 2 * _WIDTH) for shape in shapes)
        self.bias = nn.Parameter(base_rates(timings))

    def learn(self, stretches: Sequence[Stretch], share: float) -> None:
        """Add that share of the summed loss's gradient, and of the same once the notes are nudged the worst way.

        Logs are small for such a network, and this keeps it from learning them by heart (as in arXiv 1605.07725).
        """
        lengths = torch.tensor([len(one.counts) for one in stretches])
        nudge = torch.zeros(len(stretches), int(lengths.max()), _WIDTH, requires_grad=True)
        (share * self._loss(stretches, nudge)).backward()
        assert nudge.grad is not None
        worst = normalize(nudge.grad.flatten(1)).view_as(nudge) * _NUDGE * lengths.sqrt()[:, None, None]
        (share * self._loss(stretches, worst)).backward()

    def forward(self, stretches: Sequence[Stretch], nudge: Tensor | float = 0) -> tuple[Tensor, Tensor]:
        """By step: each tool's log-odds of now, soon and coming against waiting, and the next message's meaning."""
        rows, weights, counts, meanings = map(torch.cat, zip(*(one[:4] for one in stretches), strict=True))
        kept = 1 - self._dropped[rows] * self.training
        weights = weights * self._gains[rows] * kept.bernoulli() / kept
        notes = embedding_bag(rows, self.table, counts.cumsum(0) - counts, mode="sum", per_sample_weights=weights)
        notes = self._thinned(notes + self._thinned(meanings, _MEANINGS_DROPPED) @ self.meanings, _STATES_DROPPED)
        notes = pad_sequence(list(notes.split_with_sizes([len(one.counts) for one in stretches])), True) + nudge
        shares = self.heed(notes).clamp(-30, 30).exp()[..., None]
        pooled = ((shares * notes.unflatten(2, (_HEADS, -1))).cumsum(1) / shares.cumsum(1)).flatten(2)
        found = torch.cat([self.gru(notes)[0], pooled, pad(notes, (0, 0, 1, -1)), notes], 2).flatten(0, 1)
        found = found.index_select(0, torch.cat([one.ends + n * notes.shape[1] for n, one in enumerate(stretches)]))
        hidden = self._thinned(gelu(self.mixing(self._thinned(found, _STATES_DROPPED))), _UNITS_DROPPED)
        return (hidden @ self._scoring() + self.bias).unflatten(1, (-1, 3)), hidden @ self.foresight

    @torch.no_grad()
    def parts(self) -> dict[str, Tensor]:
        """By their names in `Weights`."""
        gates, memory, *biases = (
            part.unflatten(0, (3, -1))[[1, 0, 2]].flatten(0, 1) for part in self.gru.parameters()
        )  # ONNX has the update gate first
        return {
            "table": (self.table * self._gains[:, None]).half(),
            "meanings": self.meanings,
            "gates": gates,
            "memory": memory,
            "gate_bias": torch.cat(biases),
            "heed": self.heed.weight.T,
            "mixing": self.mixing.weight.T,
            "mixing_bias": self.mixing.bias,
            "scoring": self._scoring(),
            "bias": self.bias,
        }

    def _loss(self, stretches: Sequence[Stretch], nudge: Tensor) -> Tensor:
        """Calls are few. Foreseeing the next message teaches something at every step."""
        scores, foreseen = self(stretches, nudge)
        timings = torch.cat([one.timings for one in stretches]).long()
        following = torch.cat([pad(one.meanings, (0, 0, 0, 1))[one.ends + 1] for one in stretches])
        missed = (foreseen - following).square().sum(1) * following.any(1) / max(following.shape[1], 1)
        losses = timing_loss(pad(scores, (0, 1)).log_softmax(-1), timings).sum(1) + _FORESIGHT * missed
        return torch.cat([torch.full(one.ends.shape, float(one.weight)) for one in stretches]).dot(losses)

    def _thinned(self, values: Tensor, share: float) -> Tensor:
        """Dropout. PyTorch's own takes about twice as long on a CPU."""
        return values * (torch.rand_like(values).ge_(share) / (1 - share)) if self.training else values

    def _scoring(self) -> Tensor:
        scoring: Tensor = (self.terms[0] + self.terms[1] + self.terms[2]).flatten(0, 1).T
        return scoring
