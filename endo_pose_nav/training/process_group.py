"""The processes that train together: one, or as many as torchrun started."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import torch
from torch import distributed, nn

from endo_pose_nav.networks.devices import choose_device
from endo_pose_nav.support.errors import NavError

_Result = TypeVar("_Result")


class ProcessGroup(NamedTuple):
    """This process's place among them."""

    device: torch.device
    rank: int = 0
    size: int = 1
    local_rank: int = 0

    def from_leader(self, work: Callable[[], _Result]) -> _Result:
        """What the first process makes of it, for all. Only that one needs to see the output folder."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None]
        if self.rank == 0:
            try:
                outcome = [work()]
            except NavError as error:
                outcome = [error]
        distributed.broadcast_object_list(outcome)
        if isinstance(outcome[0], NavError):
            raise outcome[0]
        return outcome[0]

    def once_a_host(self, work: Callable[[], object]) -> None:
        """The first process does it, then the first of each other host, which may find it done. The rest wait."""
        for is_my_turn in (self.rank == 0, self.rank > 0 and self.local_rank == 0):
            if is_my_turn:
                work()
            if self.size > 1:
                distributed.barrier()

    def shared(self, module: nn.Module) -> nn.Module:
        """The module, with its gradients averaged over the group."""
        if self.size == 1:
            return module
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)


@contextmanager
def joined(device_name: str) -> Iterator[ProcessGroup]:
    """The group that torchrun's environment describes."""
    rank, size, local = (int(os.environ.get(*pair)) for pair in (("RANK", 0), ("WORLD_SIZE", 1), ("LOCAL_RANK", 0)))
    device = choose_device(device_name)
    if size == 1:
        yield ProcessGroup(device)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", local))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=12))
    try:
        yield ProcessGroup(device, rank, size, local)
    finally:
        distributed.destroy_process_group()
