"""Setting torch up for the hardware at hand."""

import ctypes
import os
import platform

import torch

from curvelens.models.errors import DeviceError
from curvelens.models.hardware import Device, available_cores

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def prepare(device: Device) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        raise DeviceError("CUDA was asked for, but torch finds no GPU. Check the driver with `nvidia-smi`.")
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(available_cores())
    if platform.libc_ver()[0] == "glibc":
        # glibc hands large freed blocks back to the kernel, so that each step would page its activations in afresh.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**30)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


def autocast(device: torch.device) -> torch.autocast:
    """bf16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)
