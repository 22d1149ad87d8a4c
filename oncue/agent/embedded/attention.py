"""Attention over several conversations packed into one row, each a trunk of facts with side branches.

Training and serving share it. It is written as plain matrix products because, on a CPU, bfloat16 products are
several times faster than the fused attention kernel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

NAME = "oncue"
TRUNK = 0
DISCARDED = -1
_QUERY_BLOCK = 256


@dataclass(frozen=True)
class Span:
    """One conversation's share of a packed row."""

    bias: Tensor  # new tokens x slots: 0 where a token may look
    cache: Tensor | None = None  # layer x (key, value) x head x slot x width
    offset: int = 0  # the first slot that the new tokens fill


def visibility(branches: Tensor, forks: Tensor, offset: int, dtype: torch.dtype) -> Tensor:
    """A token sees the trunk before its branch forks, and its own branch up to itself.

    `branches` gives the branch of every slot, and `forks` the fork of each new token, the first at slot `offset`.
    """
    slots = torch.arange(len(branches), device=branches.device)
    new = slice(offset, offset + len(forks))
    own = (branches == branches[new, None]) & (slots <= slots[new, None])
    visible = own | ((branches == TRUNK) & (slots < forks[:, None]))
    return torch.zeros(visible.shape, dtype=dtype, device=visible.device).masked_fill_(~visible, -torch.inf)


def attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: None,
    *,
    scaling: float,
    spans: Sequence[Span],
    **_: Any,
) -> tuple[Tensor, None]:
    heads, groups, width = query.shape[1], key.shape[1], query.shape[3]
    sizes = [len(span.bias) for span in spans]
    parts = (tensor[0].split_with_sizes(sizes, 1) for tensor in (query * scaling, key, value))
    outputs = []
    for span, queries, keys, values in zip(spans, *parts, strict=True):
        if span.cache is not None:
            cached_keys, cached_values = span.cache[module.layer_idx, :, :, : span.bias.shape[1]]
            cached_keys.narrow(1, span.offset, len(span.bias)).copy_(keys)
            cached_values.narrow(1, span.offset, len(span.bias)).copy_(values)
            keys, values = cached_keys, cached_values
        for start in range(0, len(span.bias), _QUERY_BLOCK):
            stop = start + _QUERY_BLOCK
            seen = min(span.offset + stop, span.bias.shape[1])
            block = queries[:, start:stop].reshape(groups, -1, width)
            scores = torch.bmm(block, keys[:, :seen].mT).view(heads, -1, seen) + span.bias[start:stop, :seen]
            mixed = torch.bmm(scores.softmax(-1).view(groups, -1, seen), values[:, :seen])
            outputs.append(mixed.view(heads, -1, width).transpose(0, 1))
    return torch.cat(outputs)[None], None
