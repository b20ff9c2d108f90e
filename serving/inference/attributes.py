"""The network of a zero-shot model, which embeds a class from its attributes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.runtime import Session
from curvelens.models.errors import InputError


@dataclass(frozen=True)
class AttributeEncoder:
    session: Session
    names: Sequence[str]

    def embed(self, rows: Sequence[Mapping[str, float]]) -> NDArray[np.float32]:
        """Predict, for each row of attributes, where the photos of such a class would lie."""
        for row in rows:
            if missing := set(self.names) - set(row):
                raise InputError(f"The attribute {min(missing)!r} is missing.", code="invalid_attributes")
            if unknown := set(row) - set(self.names):
                raise InputError(f"The attribute {min(unknown)!r} is unknown to the model.", code="invalid_attributes")
        return self.session.run(np.array([[row[name] for name in self.names] for row in rows], np.float32))["embedding"]
