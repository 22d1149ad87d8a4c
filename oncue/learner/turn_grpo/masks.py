"""What grammars admitted at each sampled token, so that training renormalises as sampling did."""

from collections.abc import Sequence

import torch
from torch import Tensor

from oncue.agent.embedded.writer import Lexicon
from oncue.learner.lessons.pages import Example
from oncue.learner.student import Output, Student


class Masks:
    def __init__(self, page: Example) -> None:
        self._page = page
        self._allowed: dict[int, Tensor] = {}  # by index in the page

    def add(self, grammar: str, indexes: Sequence[int], lexicon: Lexicon) -> bool:
        """Follow one value in the page. False if the grammar does not admit it."""
        matcher, tokens = lexicon.matcher(grammar), self._page.tokens
        for index in indexes:
            self._allowed[index] = lexicon.allowed(matcher)
            if not (self._allowed[index][tokens[index]] and matcher.consume_token(tokens[index])):
                return False
        return True

    def log_probs(self, student: Student, output: Output, indexes: Sequence[int]) -> Tensor:
        """Indexes x vocabulary."""
        logits = student.vocabulary_logits(output.hidden[student.network.tensor(indexes) - 1])
        allowed = torch.stack([self._allowed[index] for index in indexes]).to(logits.device)
        return logits.masked_fill(~allowed, -torch.inf).log_softmax(-1)
