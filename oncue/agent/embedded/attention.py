"""Attention over several conversations packed into one row, each a trunk of facts with side branches.

Training and serving share it. It is written as plain matrix products because, on a CPU, bfloat16 products are
several times faster than the fused attention kernel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

NAME = "oncue"
TRUNK = 0
DISCARDED = -1
_QUERY_BLOCK = 128


@dataclass(frozen=True)
class Span:
    """One conversation's share of a packed row."""

    bias: Tensor  # new tokens x slots: 0 where a token may look
    cache: Tensor | None = None  # layer x (key, value) x head x slot x width
    offset: int = 0  # the first slot that the new tokens fill


def visibility(branches: Sequence[int], forks: Sequence[int], offset: int) -> Tensor:
    """A token sees the trunk before its branch forks, and its own branch up to itself.

    `branches` gives the branch of every slot, and `forks` the fork of each new token, the first at slot `offset`.
    """
    owners, slots, new = np.array(branches), np.arange(len(branches)), slice(offset, offset + len(forks))
    own = (owners == owners[new, None]) & (slots <= slots[new, None])
    visible = own | ((owners == TRUNK) & (slots < np.array(forks)[:, None]))
    return torch.from_numpy(np.where(visible, np.float32(0), np.float32(-np.inf)))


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
    outputs, counts = [], [len(span.bias) for span in spans]
    queries = query[0] * scaling
    pairs = torch.cat((key, value)).split_with_sizes(counts, 2)
    for span, count, own, pair in zip(spans, counts, queries.split_with_sizes(counts, 1), pairs, strict=True):
        if span.cache is not None:
            (cache := span.cache[module.layer_idx]).narrow(2, span.offset, count).copy_(pair)
            pair = cache
        keys, values = pair.unbind()
        if count <= _QUERY_BLOCK:
            outputs.append(_mix(own, keys, values, span.bias))
            continue
        for start in range(0, count, _QUERY_BLOCK):  # no token sees a later slot, so half of the products are skipped
            block, seen = slice(start, start + _QUERY_BLOCK), span.offset + start + _QUERY_BLOCK
            outputs.append(_mix(own[:, block], keys[:, :seen], values[:, :seen], span.bias[block, :seen]))
    return torch.cat(outputs)[None], None


def _mix(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """Heads that share a key are stacked into one product."""
    (heads, _, width), (groups, seen, _) = queries.shape, keys.shape
    scores = torch.bmm(queries.reshape(groups, -1, width), keys.mT).view(heads, -1, seen).add_(bias)
    return torch.bmm(scores.softmax(-1).view(groups, -1, seen), values).view(heads, -1, width).transpose(0, 1)
