"""A differentiable `all_gather`, for losses that compare samples across data-parallel processes."""

import torch
from torch import Tensor, distributed


def all_gather(local: Tensor) -> Tensor:
    """Concatenate the rows of every process in rank order. Gradients flow into the local rows only.

    They are multiplied by the number of processes, which cancels the averaging of `DistributedDataParallel`.
    """
    if not distributed.is_initialized():
        return local
    parts = [torch.empty_like(local) for _ in range(distributed.get_world_size())]
    distributed.all_gather(parts, local.detach().contiguous())
    parts[distributed.get_rank()] = (
        local.detach() + len(parts) * (local - local.detach()) if local.requires_grad else local
    )
    return torch.cat(parts)
