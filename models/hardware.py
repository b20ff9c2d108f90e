"""What this process may really use."""

import ctypes
import math
import os
import platform
from pathlib import Path
from typing import Literal

import psutil

Device = Literal["auto", "cpu", "cuda"]

_CGROUP_QUOTA, _CGROUP_MEMORY = Path("/sys/fs/cgroup/cpu.max"), Path("/sys/fs/cgroup/memory.max")


def available_cores(quota_file: Path = _CGROUP_QUOTA) -> int:
    """Cores allowed by affinity and by the container's quota, which `os.cpu_count` ignores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if quota_file.exists():
        quota, period = quota_file.read_text().split()
        if quota != "max":
            cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def available_memory(limit_file: Path = _CGROUP_MEMORY) -> int:
    """Give the machine's bytes of memory, or the container's limit if that is lower."""
    limit = limit_file.read_text().strip() if limit_file.exists() else "max"
    total: int = psutil.virtual_memory().total
    return total if limit == "max" else min(total, int(limit))


def return_free_memory() -> None:
    """After large work, glibc would keep hundreds of megabytes that nothing uses."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
