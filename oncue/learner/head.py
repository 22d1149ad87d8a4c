"""The readout while it is being trained."""

import torch
from torch import Tensor, nn

from oncue.agent.readout import Readout
from oncue.agent.timing import Timing


class Head(nn.Module):
    """Label logits are standardised and scores start at their base rates, which makes learning several times faster.

    A score is a sum of evidence for its tool, for its timing, and for the pair. So a rare tool learns the moment to
    act from all the others, and what a conversation is about is learned at every step, however far off the call is.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, labels: int, tools: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(1 + 3 * tools, labels))
        self.bias = nn.Parameter(torch.zeros(1 + 3 * tools))
        self.by_timing = nn.Parameter(torch.zeros(3, labels))
        self.by_tool = nn.Parameter(torch.zeros(tools + 1, labels))  # the last row: no call is left
        self.tool_bias = nn.Parameter(torch.zeros(tools + 1))
        self.register_buffer("centre", torch.zeros(labels))
        self.register_buffer("spread", torch.ones(labels))

    @torch.no_grad()
    def start_from(self, logits: Tensor, timings: Tensor, withdraws: Tensor, upcoming: Tensor) -> None:
        """`logits` are the base model's at some probes. The others are samples of targets: see `Probe`."""
        relative = logits - logits.mean(-1, keepdim=True)
        self.centre, self.spread = relative.mean(0), relative.std(0, correction=0).clamp(min=0.05)
        self.bias[0] = (((withdraws == 1).sum() + 0.5) / ((withdraws == 0).sum() + 5)).log()
        self.bias[1:] = base_rates(timings)
        self.tool_bias[:] = (upcoming[upcoming >= 0].bincount(minlength=len(self.tool_bias)) + 0.5).log()

    @torch.no_grad()
    def go_on_from(self, readout: Readout) -> None:
        """Give the same scores as an earlier adapter's readout."""
        weights, bias = (self.bias.new_tensor(part) for part in (readout.weights, readout.bias))
        self.bias[:], scaled = bias + weights @ self.centre, weights * self.spread
        pairs = scaled[1:].unflatten(0, (-1, 3))
        shared = pairs.mean(1, keepdim=True)  # `forward` adds half of it by tool, and a quarter as the pairs' mean
        self.by_tool[:-1] = shared[:, 0] / 2
        self.weights[:] = torch.cat([scaled[:1], (pairs - 0.75 * shared).flatten(0, 1)])

    def forward(self, logits: Tensor) -> Tensor:
        features = self._standardised(logits)
        scores = features @ self.weights.T
        pairs = scores[:, 1:].unflatten(1, (-1, 3))
        tools, timings = features @ self.by_tool[:-1].T, features @ self.by_timing.T
        summed = pairs + pairs.mean(-1, keepdim=True) + tools[:, :, None] + timings[:, None]
        return torch.cat([scores[:, :1], summed.flatten(1)], 1) + self.bias

    def upcoming(self, logits: Tensor) -> Tensor:
        """Scores for which tool is called next. Only training reads them."""
        return self._standardised(logits) @ self.by_tool.T + self.tool_bias

    @torch.no_grad()
    def readout(self) -> Readout:
        """The same function, as one matrix."""
        basis = torch.eye(len(self.centre), device=self.centre.device)
        bias = self.forward(0 * basis[:1])[0]
        weights = (self.forward(basis) - bias).T
        return Readout((weights - weights.mean(1, keepdim=True)).cpu().numpy(), bias.cpu().numpy())

    def _standardised(self, logits: Tensor) -> Tensor:
        return (logits - logits.mean(-1, keepdim=True) - self.centre) / self.spread


def base_rates(timings: Tensor) -> Tensor:
    """From steps x tools to the log-odds against waiting of each tool's other timings."""
    counts = torch.stack([(timings == timing).sum(0) for timing in Timing], -1) + 0.5
    waits = counts[:, Timing.WAIT :].clamp(min=100)  # so that a tool that is never judged starts as a rare one
    return (counts[:, : Timing.WAIT] / waits).log().flatten()
