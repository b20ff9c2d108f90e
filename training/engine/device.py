"""Chooses torch's device and precision, and sets up its threads and memory allocator."""

import ctypes
import logging
import os
import platform

import torch

from curvelens.models.errors import DeviceError
from curvelens.models.hardware import Device, available_cores
from curvelens.training.engine.distributed import init_process_group

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # mallopt's parameters, from glibc's malloc.h.

logger = logging.getLogger(__name__)


def prepare_device(device: Device) -> torch.device:
    chosen = _working_gpu(device) or torch.device("cpu")
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(available_cores())
    if platform.libc_ver()[0] == "glibc":
        # By default glibc returns large freed blocks to the OS, and every step page-faults its activations back in.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**30)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    init_process_group(chosen)
    return chosen


def _working_gpu(device: Device) -> torch.device | None:
    """Return a GPU that passed a test convolution: CUDA can start on a full or unsupported card, and fail later."""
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
        (features @ features).sum().item()  # CUDA is asynchronous: errors surface when a result is read.
    except Exception as error:  # A driver's failures have no common type.
        fault = f"The GPU cannot run torch ({str(error).strip().partition('\n')[0]})"
        # Processes that chose different devices would wait for each other for ever.
        if device == "cuda" or int(os.environ.get("WORLD_SIZE", 1)) > 1:
            raise DeviceError(f"{fault}. Check it with `nvidia-smi`, or use --device cpu.") from error
        logger.warning("%s, so training uses the CPU.", fault)
        return None
    return gpu


def half_precision(device: torch.device) -> torch.dtype | None:
    """Return the 16-bit type that the hardware supports natively, if any. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else None


def autocast(device: torch.device) -> torch.autocast:
    kind = half_precision(device)
    return torch.autocast(device.type, kind or torch.bfloat16, enabled=kind is not None)


def in_float32(device: torch.device) -> torch.autocast:
    """Turn autocast off, for geometry and losses, which need float32."""
    return torch.autocast(device.type, enabled=False)
