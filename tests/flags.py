"""Classes that are two colours each."""

import numpy as np

NAMES = ["red top", "green top", "blue top", "red bottom", "green bottom", "blue bottom"]
COLOURS = np.random.default_rng(0).integers(20, 236, (60, 6))
