"""Log-uniform sampling, for random sizes and strengths."""

from numpy.random import Generator


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())
