"""The readout while it is being trained."""

import torch
from torch import Tensor, nn

from oncue.agent.readout import Readout
from oncue.agent.timing import Timing


class Head(nn.Module):
    """Label logits are standardised and scores start at their base rates, which makes learning several times faster."""

    centre: Tensor
    spread: Tensor

    def __init__(self, labels: int, tools: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(1 + 3 * tools, labels))
        self.bias = nn.Parameter(torch.zeros(1 + 3 * tools))
        self.register_buffer("centre", torch.zeros(labels))
        self.register_buffer("spread", torch.ones(labels))

    @torch.no_grad()
    def start_from(self, logits: Tensor, timings: Tensor) -> None:
        """`logits` are the base model's at some probes, and `timings` is a sample of targets, probes x tools."""
        relative = logits - logits.mean(-1, keepdim=True)
        self.centre, self.spread = relative.mean(0), relative.std(0, correction=0).clamp(min=0.05)
        counts = torch.stack([(timings == timing).sum(0) for timing in Timing], -1) + 0.5
        self.bias[1:] = (counts[:, : Timing.WAIT] / counts[:, Timing.WAIT :]).log().flatten()

    def forward(self, logits: Tensor) -> Tensor:
        scores = ((logits - logits.mean(-1, keepdim=True) - self.centre) / self.spread) @ self.weights.T
        by_tool = scores[:, 1:].unflatten(1, (-1, 3))
        shared = by_tool + by_tool.mean(-1, keepdim=True)  # evidence for a tool counts towards all its timings
        return torch.cat([scores[:, :1], shared.flatten(1)], 1) + self.bias

    @torch.no_grad()
    def readout(self) -> Readout:
        """The same function, as one matrix."""
        basis = torch.eye(len(self.centre), device=self.centre.device)
        bias = self.forward(0 * basis[:1])[0]
        weights = (self.forward(basis) - bias).T
        return Readout((weights - weights.mean(1, keepdim=True)).cpu().numpy(), bias.cpu().numpy())
