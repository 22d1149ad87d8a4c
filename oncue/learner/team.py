"""The processes of one run: one alone, or one for each GPU under torchrun or `accelerate launch`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list, gather_object
from torch import Tensor

from oncue.core.settings import ModelSettings

T = TypeVar("T")


class Team:
    def __init__(self, model: ModelSettings) -> None:
        self.on_cpu = model.device == "cpu" or not torch.cuda.is_available()
        state = PartialState(cpu=self.on_cpu, timeout=timedelta(hours=1))  # the leader reads the whole log first
        self.rank, self.size, self.leads = state.process_index, state.num_processes, state.is_main_process
        self._told = False

    @contextmanager
    def leading(self) -> Iterator[None]:
        """The others wait to hear something, even if there turns out to be nothing to train."""
        try:
            yield
        finally:
            if not self._told:
                self.tell(None)

    def tell(self, orders: object) -> None:
        self._told = True
        self.from_leader(orders)

    def hear(self) -> Any:
        return self.from_leader(None)

    def from_leader(self, value: T) -> T:
        found: T = broadcast_object_list([value])[0] if self.size > 1 else value
        return found

    def from_all(self, value: T) -> list[T]:
        return list(gather_object([value])) if self.size > 1 else [value]

    def own_share(self, items: Sequence[T], sizes: Sequence[int]) -> list[T]:
        """Largest first, each goes to the process with the fewest tokens so far."""
        loads, own = [0] * self.size, []
        for number in sorted(range(len(items)), key=lambda number: -sizes[number]):
            rank = loads.index(min(loads))
            loads[rank] += sizes[number]
            if rank == self.rank:
                own.append(number)
        return [items[number] for number in sorted(own)]

    def sum_gradients(self, parameters: Sequence[Tensor]) -> None:
        """In one message, after all passes, so that processes need not make the same number of them."""
        for parameter in parameters:
            parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        if self.size > 1:
            gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
            torch.distributed.all_reduce(summed := torch.cat([gradient.flatten() for gradient in gradients]))
            for gradient, part in zip(gradients, summed.split_with_sizes([g.numel() for g in gradients]), strict=True):
                gradient.copy_(part.view_as(gradient))

    def release_memory(self) -> None:
        if not self.on_cpu:
            torch.cuda.empty_cache()
