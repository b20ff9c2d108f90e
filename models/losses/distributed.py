"""One batch, when several devices each hold a part of it."""

import torch
from torch import Tensor, distributed


def all_gather(own: Tensor) -> Tensor:
    """The rows of every process, in the order of their ranks. Gradients flow into this process's own rows.

    Each process works out the same loss from the result, and their gradients are averaged. So its own count for all.
    """
    if not distributed.is_initialized():
        return own
    parts = [torch.empty_like(own) for _ in range(distributed.get_world_size())]
    distributed.all_gather(parts, own.detach().contiguous())
    parts[distributed.get_rank()] = own.detach() + len(parts) * (own - own.detach()) if own.requires_grad else own
    return torch.cat(parts)
