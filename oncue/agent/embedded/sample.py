"""What a Llama model's states are like on a short conversation, so that rounding can spend its bits where they vary."""

from typing import Any

import torch
from torch import Tensor, nn

from oncue.agent.embedded.attention import TRUNK, Span, visibility
from oncue.agent.embedded.network import Network

_TEXT = """Agent: Hello, how can I help you today?
Customer: Hi, I was charged twice for my booking last Friday, and I would like the money back.
Agent: I am sorry about that. May I have your name and the reference?
Customer: It is Sam Lee, sam.lee@example.com, number 48213.
Action: look up booking
reference: 48213

Result: status: paid, total: 120.50
"""


@torch.no_grad()
def sample_inputs(network: Network, start: int) -> dict[nn.Module, Tensor]:
    """Token x width, for each norm and each last matrix of a layer. The first token, unlike any other, is left out."""
    decoder, found = network.model.get_decoder(), {}
    tokens = [start, *network.tokenizer.encode(_TEXT, add_special_tokens=False)]

    def keep(part: nn.Module, inputs: tuple[Any, ...]) -> None:
        found[part] = inputs[0][0, 1:].float()

    parts = [decoder.norm]
    for layer in decoder.layers:
        parts += layer.input_layernorm, layer.post_attention_layernorm, layer.mlp.down_proj
    hooks = [part.register_forward_pre_hook(keep) for part in parts]
    network.hidden(tokens, range(len(tokens)), [Span(visibility([TRUNK] * len(tokens), [0] * len(tokens), 0))])
    for hook in hooks:
        hook.remove()
    return found
