"""The cores and memory that this process may use, including a container's limits."""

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
    """Count the cores that the CPU affinity and the container's cgroup quota allow."""
    cores = os.process_cpu_count() or 1
    if quota_file.exists():
        quota, period = quota_file.read_text().split()
        if quota != "max":
            cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def available_memory() -> int:
    """Return the machine's bytes of memory, or the container's limit if that is lower."""
    limit = _CGROUP_MEMORY.read_text().strip() if _CGROUP_MEMORY.exists() else "max"
    total: int = psutil.virtual_memory().total
    return total if limit == "max" else min(total, int(limit))


def return_free_memory() -> None:
    """Return freed heap memory to the system with `malloc_trim`. glibc would keep hundreds of megabytes."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
