"""Data-parallel training across the processes that `torchrun` starts."""

from datetime import timedelta
from typing import NamedTuple

import torch
from torch import distributed

_LONGEST_WAIT = timedelta(hours=6)  # The others wait while one reads the data or validates.


class World(NamedTuple):
    """The first process alone validates and writes."""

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
    """Once training is done. Says whether this is the process that goes on to export."""
    first = world().rank == 0
    if distributed.is_initialized():
        distributed.barrier()
        distributed.destroy_process_group()
    return first
