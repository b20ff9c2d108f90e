"""Data-parallel training across the processes that `torchrun` starts."""

from datetime import timedelta
from typing import NamedTuple

import torch
from torch import distributed

_LONGEST_WAIT = timedelta(hours=6)  # Generous, since all ranks wait while one decodes the data or validates.


class World(NamedTuple):
    """This process's rank, and the number of processes. Only rank 0 validates and writes files."""

    rank: int
    size: int


def world() -> World:
    return World(distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else World(0, 1)


def init_process_group(device: torch.device) -> None:
    """Join the other processes, if `torchrun` started this one."""
    if distributed.is_available() and distributed.is_torchelastic_launched() and not distributed.is_initialized():
        distributed.init_process_group(distributed.get_default_backend_for_device(device), timeout=_LONGEST_WAIT)


def broadcast[Shared](value: Shared) -> Shared:
    boxed = [value]
    if distributed.is_initialized():
        distributed.broadcast_object_list(boxed)
    return boxed[0]


def destroy_process_group() -> bool:
    """Leave the process group after training. Return whether this is rank 0, which goes on to export."""
    first = world().rank == 0
    if distributed.is_initialized():
        distributed.barrier()
        distributed.destroy_process_group()
    return first
