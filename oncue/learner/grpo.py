"""GRPO: advantages within a group, and the clipped loss."""

import torch
from torch import Tensor

from oncue.learner.faca import SMALLEST_SPREAD


def group_advantages(rewards: Tensor, *, scale: bool = True) -> Tensor:
    """Each row is a group. A constant row gives zeros, and so does one with a NaN: its judgement failed."""
    varied = (rewards.amax(-1) > rewards.amin(-1))[..., None]
    centred = rewards - rewards.mean(-1, keepdim=True)
    return torch.where(varied, centred / (rewards.std(-1, keepdim=True) + SMALLEST_SPREAD) if scale else centred, 0)


def trajectory_advantages(rewards: Tensor, *, scale: bool = True) -> Tensor:
    """From turns x members: a member's decisions are one trajectory, and all share the advantage of its mean reward."""
    judged = ~rewards.isnan().any(-1, keepdim=True)
    return group_advantages(rewards.where(judged, torch.nan).nanmean(0), scale=scale) * judged


def clipped_loss(
    log_probs: Tensor, old: Tensor, advantages: Tensor, clip: float, reference: Tensor | None = None, kl: float = 0
) -> Tensor:
    """The loss of each sampled token. `old` is from the weights that sampled it, and `reference` from the first."""
    ratio = (log_probs - old).exp()
    loss = -torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)
    if reference is None:
        return loss
    gap = reference - log_probs
    return loss + kl * ratio * (gap.exp() - gap - 1)
