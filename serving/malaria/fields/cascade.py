"""Scoring a field's cells in two passes: a small network screens them all, and a larger one judges the suspects."""

import numpy as np
import scipy
from numpy.typing import NDArray

HEALTHY_CLASS, INFECTED_CLASS, OTHER_CLASS = CLASSES = range(3)
STAGES = ("ring", "trophozoite", "schizont", "gametocyte")


def infection_logits(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """Give the log odds that each object is an infected cell, and neither a healthy one nor something else."""
    return logits[:, INFECTED_CLASS] - np.logaddexp(logits[:, HEALTHY_CLASS], logits[:, OTHER_CLASS])
