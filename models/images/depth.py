"""Rescaling samples of any bit depth to eight bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_SENSOR_DEPTHS = (8, 10, 12, 14, 16, 32)
# These three are judgements. One in 2,000 is far more hot pixels than a new sensor has, and far less than cells cover.
_SAMPLES_PER_HOT_PIXEL = 2_000
_FEWEST_SAMPLES = 256  # In a smaller image, no pixel is treated as hot.
_MOST_OVERSHOOT = 2  # Flat-field correction and sharpening take floats somewhat past their white level of 1.


def to_eight_bits(samples: NDArray[Any], *, hot_pixels: bool = True) -> NDArray[np.uint8]:
    """Rescale from the smallest usual sensor depth that holds the samples. With `hot_pixels`, outliers are clipped."""
    if samples.dtype == np.uint8:
        return samples
    outliers = max(3, samples.size // _SAMPLES_PER_HOT_PIXEL) if hot_pixels and samples.size >= _FEWEST_SAMPLES else 0
    if samples.dtype.kind == "f":
        samples = np.nan_to_num(samples.astype(np.float32), copy=False, posinf=0, neginf=0)
    elif samples.dtype.kind == "i":
        samples = _unsigned_if_offset(samples, outliers)
    scaled = np.multiply(samples, 255 / _white_level(samples, outliers), dtype=np.float32)
    return np.asarray(np.rint(scaled, out=scaled).clip(0, 255, out=scaled), np.uint8)


def _white_level(samples: NDArray[Any], outliers: int) -> float:
    brightest = _order_statistic(samples, -1 - outliers)
    if samples.dtype.kind == "f" and brightest <= _MOST_OVERSHOOT:
        return max(1.0, brightest)
    white = next((2.0**bits - 1 for bits in _SENSOR_DEPTHS if brightest < 2**bits), brightest)
    return white if samples.dtype.kind == "f" else min(white, np.iinfo(samples.dtype).max)


def _unsigned_if_offset(samples: NDArray[Any], outliers: int) -> NDArray[Any]:
    """Shift signed samples if their black level is the type's minimum. Slightly negative ones are dark-frame noise."""
    lowest = np.iinfo(samples.dtype).min
    if _order_statistic(samples, outliers) > lowest / 8:
        return samples
    return np.asarray((samples ^ lowest).astype(f"u{samples.dtype.itemsize}"))


def _order_statistic(samples: NDArray[Any], rank: int) -> float:
    return float(np.partition(samples, rank, axis=None)[rank])
