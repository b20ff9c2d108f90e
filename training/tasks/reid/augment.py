"""Random augmentation of person crops, and a fixed simulated camera shift for validation. Ranges are judgements."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from curvelens.models.images.decode import Pixels
from curvelens.training.data.augment import degrade, recolour
from curvelens.training.tasks.reid.settings import PersonAugmentation

_DISPLAY_GAMMA = 2.2


def augment_person(image: Pixels, settings: PersonAugmentation, rng: Generator) -> Pixels:
    image = _jitter_box(image, settings.zoom, rng)
    if rng.random() < 0.8:
        image = recolour(image, settings.colour, rng)
    if rng.random() < settings.degrade:
        image = degrade(_lower_resolution(image, rng.uniform(0.2, 0.7)) if rng.random() < 0.5 else image, rng)
    return _random_erase(image, rng) if rng.random() < settings.erase else image


def through_other_cameras(images: Pixels, cameras: NDArray[np.int64], seed: int = 0) -> Pixels:
    """Simulate a domain shift: each camera gets its own resolution, exposure, colour and glare.

    The transforms differ from those of training, so that the score measures generalisation.
    """

    def shifted(image: Pixels, camera: int) -> Pixels:
        rng = np.random.default_rng([seed, camera])
        light = (_lower_resolution(image, rng.uniform(0.25, 0.7)) / 255) ** _DISPLAY_GAMMA
        exposed = (light * np.exp(rng.uniform(-1, 0.8) + rng.uniform(-0.35, 0.35, 3))).clip(0, 1)
        shown = exposed ** (1 / _DISPLAY_GAMMA)
        grey = shown.mean(axis=2, keepdims=True)
        saturated, glare = grey + (shown - grey) * rng.uniform(0.6, 1.4), rng.uniform(0, 0.25)
        return np.asarray(255 * (saturated * (1 - glare) + 0.6 * glare).clip(0, 1), np.uint8)

    # Crops with no known camera are spread over four simulated ones.
    known = np.where(cameras < 0, np.arange(len(cameras)) % 4, cameras)
    return np.stack([shifted(image, camera) for image, camera in zip(images, known.tolist(), strict=True)])


def _jitter_box(image: Pixels, zoom: float, rng: Generator) -> Pixels:
    """Simulate another detector's box by a random scale, aspect ratio and offset, and flip half of the time."""
    height, width = image.shape[:2]
    tall = np.exp(zoom * rng.uniform(-1, 1))
    wide = tall * np.exp(zoom * rng.uniform(-1, 1)) * rng.choice((-1, 1))
    across, down = zoom * rng.uniform(-1, 1, 2) * (0.65 * width, 0.4 * height)
    left, top = (width - 1) / 2 * (1 - wide) + across, (height - 1) / 2 * (1 - tall) + down
    matrix = np.array([[wide, 0, left], [0, tall, top]])
    return np.asarray(cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE), np.uint8)


def _lower_resolution(image: Pixels, share: float) -> Pixels:
    small = cv2.resize(image, None, fx=share, fy=share, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(small, image.shape[1::-1]), np.uint8)


def _random_erase(image: Pixels, rng: Generator) -> Pixels:
    size = np.array(image.shape[:2])
    height, width = box = (size * rng.uniform((0.12, 0.2), (0.5, 0.75))).astype(int)
    top, left = rng.integers(size - box)
    image[top : top + height, left : left + width] = rng.integers(256, size=3)
    return image
