"""Setting torch up for the hardware at hand, and for the other processes that `torchrun` has started."""

import ctypes
import logging
import os
import platform
from datetime import timedelta
from typing import NamedTuple

import torch
from torch import distributed

from curvelens.models.errors import DeviceError
from curvelens.models.hardware import Device, available_cores

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LONGEST_WAIT = timedelta(hours=6)  # The others wait while one reads the data or validates.

logger = logging.getLogger(__name__)


class World(NamedTuple):
    """The first process alone validates and writes."""

    rank: int
    size: int


def world() -> World:
    return World(distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else World(0, 1)


def as_the_first_has_it[Shared](value: Shared) -> Shared:
    boxed = [value]
    if distributed.is_initialized():
        distributed.broadcast_object_list(boxed)
    return boxed[0]


def prepare(device: Device) -> torch.device:
    chosen = _working_gpu(device) or torch.device("cpu")
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(available_cores())
    if platform.libc_ver()[0] == "glibc":
        # glibc hands large freed blocks back to the kernel, so that each step would page its activations in afresh.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**30)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    if distributed.is_available() and distributed.is_torchelastic_launched() and not distributed.is_initialized():
        distributed.init_process_group(distributed.get_default_backend_for_device(chosen), timeout=_LONGEST_WAIT)
    return chosen


def _working_gpu(device: Device) -> torch.device | None:
    """CUDA can start and still run nothing: on a card that torch was not built for, a full one, or without cuDNN."""
    if device == "cpu":
        return None
    if not torch.cuda.is_available():
        if device == "cuda":
            raise DeviceError("CUDA was asked for, but torch finds no GPU. Check the driver with `nvidia-smi`.")
        return None
    gpu = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    try:
        torch.cuda.set_device(gpu)
        images = torch.ones(2, 3, 8, 8, device=gpu)
        features = torch.conv2d(images, images).flatten(1)
        (features @ features).sum().item()  # Kernels fail late, when their result is read.
    except Exception as error:  # A driver's failures have no common type.
        fault = f"The GPU cannot run torch ({str(error).strip().partition('\n')[0]})"
        # Processes that chose different devices would wait for each other for ever.
        if device == "cuda" or int(os.environ.get("WORLD_SIZE", 1)) > 1:
            raise DeviceError(f"{fault}. Check it with `nvidia-smi`, or use --device cpu.") from error
        logger.warning("%s, so training uses the CPU.", fault)
        return None
    return gpu


def part_ways() -> bool:
    """Once training is done. Says whether this is the process that goes on to export."""
    first = world().rank == 0
    if distributed.is_initialized():
        distributed.barrier()
        distributed.destroy_process_group()
    return first


def half_precision(device: torch.device) -> torch.dtype | None:
    """Only where the hardware has it: emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


def autocast(device: torch.device) -> torch.autocast:
    kind = half_precision(device)
    return torch.autocast(device.type, kind or torch.bfloat16, enabled=kind is not None)


def in_float32(device: torch.device) -> torch.autocast:
    """For geometry."""
    return torch.autocast(device.type, enabled=False)
