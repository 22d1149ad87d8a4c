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
    outputs, first = [], 0
    for span in spans:
        count, slots = span.bias.shape
        keys, values = key[0, :, first : first + count], value[0, :, first : first + count]
        if span.cache is not None:
            cache = span.cache[module.layer_idx]
            torch.stack((keys, values), out=cache.narrow(2, span.offset, count))
            keys, values = cache.unbind()
        for start in range(0, count, _QUERY_BLOCK):
            queries = query[0, :, first + start : first + min(start + _QUERY_BLOCK, count)] * scaling
            if count <= _QUERY_BLOCK:
                outputs.append(_mix(queries, keys, values, span.bias))
            else:  # no token sees a later slot, so a long span can skip half of the products
                seen = min(span.offset + start + _QUERY_BLOCK, slots)
                outputs.append(
                    _mix(queries, keys[:, :seen], values[:, :seen], span.bias[start : start + _QUERY_BLOCK, :seen])
                )
        first += count
    return torch.cat(outputs)[None], None


def _mix(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """Heads that share a key are stacked into one product."""
    (heads, _, width), (groups, seen, _) = queries.shape, keys.shape
    scores = torch.bmm(queries.reshape(groups, -1, width), keys.mT).view(heads, -1, seen) + bias
    return torch.bmm(scores.softmax(-1).view(groups, -1, seen), values).view(heads, -1, width).transpose(0, 1)
