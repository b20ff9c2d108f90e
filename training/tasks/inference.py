"""A net's answers for many inputs, without gradients."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from curvelens.training import machine
from curvelens.training.data.rows import Inputs, in_batches

_IMAGES, _FEATURES = 64, 2048


@torch.no_grad()
def answers(model: nn.Module, work: Callable[[Tensor], Tensor], inputs: Inputs) -> NDArray[np.float32]:
    """`work` runs where `model` lies."""
    device = next(model.parameters()).device
    batches = in_batches(inputs, _IMAGES if inputs.dtype == np.uint8 else _FEATURES)
    with machine.autocast(device):
        return np.concatenate([work(torch.tensor(each, device=device)).float().numpy(force=True) for each in batches])
