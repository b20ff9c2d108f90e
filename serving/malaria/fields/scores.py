"""What a scorer says of the finds in one field."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.runtime import Outputs, Session
from curvelens.models.images.decode import Pixels
from curvelens.serving.inference.tasks import BATCH_SIZE
from curvelens.serving.malaria.results import Stage


class CellScores(NamedTuple):
    """A value for each find."""

    probabilities: NDArray[np.float32]
    is_red: NDArray[np.bool_]
    kept: NDArray[np.bool_]
    """The red cells, and whatever else may be a parasite."""
    stages: Sequence[Stage | None]
    """The likeliest, if the cell is infected."""
    embeddings: Mapping[int, NDArray[np.float32]]
    """Of the suspects alone, by their index."""


def run_in_batches(session: Session, crops: Pixels) -> Outputs:
    starts = range(0, len(crops), BATCH_SIZE)
    outputs = [session.run(np.ascontiguousarray(crops[start : start + BATCH_SIZE])) for start in starts]
    return {name: np.concatenate([each[name] for each in outputs]) for name in outputs[0]}
