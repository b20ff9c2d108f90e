"""The embeddings of a field's most suspicious cells, from which a lab can learn."""

import io
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class CellFeatures(NamedTuple):
    """A row for each suspect. Every other cell of the field is far less suspicious than these."""

    places: NDArray[np.intp]
    """Each suspect's index among its field's cells."""
    embeddings: NDArray[np.float32]
    """Points on the unit sphere."""

    def to_bytes(self) -> bytes:
        np.savez(
            file := io.BytesIO(), places=self.places.astype(np.int32), embeddings=self.embeddings.astype(np.float16)
        )
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> CellFeatures:
        with np.load(io.BytesIO(data)) as arrays:
            return cls(arrays["places"].astype(np.intp), arrays["embeddings"].astype(np.float32))
