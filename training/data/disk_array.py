"""An array that stays on disk, so that memory does not grow with a data set."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class DiskArray:
    """The rows `indices` of a raw file, read on indexing. A memory map would keep every touched page resident."""

    file: Path
    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]
    indices: NDArray[np.intp]

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.row_shape

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> NDArray[Any]:
        indices, size = np.asarray(self.indices[index]), math.prod(self.row_shape)
        rows = np.empty((indices.size, size), self.dtype)
        with self.file.open("rb", buffering=0) as file:
            for row, offset in zip(rows, (indices.ravel() * size * self.dtype.itemsize).tolist(), strict=True):
                file.seek(offset)
                file.readinto(row)
        return rows.reshape(*indices.shape, *self.row_shape)

    def subset(self, index: Any) -> DiskArray:
        return replace(self, indices=self.indices[index])


Inputs = DiskArray | NDArray[Any]


def in_batches(inputs: Inputs, size: int) -> Iterator[NDArray[Any]]:
    return (np.ascontiguousarray(inputs[start : start + size]) for start in range(0, len(inputs), size))


def stride(count: int, most: int) -> slice:
    """Return the slice that takes at most `most` of `count` items, evenly spaced."""
    return slice(None, None, max(1, math.ceil(count / most)))
