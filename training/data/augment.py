"""Data augmentation: random geometric, colour and image-quality changes. Their ranges are judgements."""

import cv2
import numpy as np
from numpy.random import Generator

from curvelens.models.images.decode import Pixels
from curvelens.models.validation import Strict
from curvelens.serving.malaria.synthetic.sampling import log_uniform
from curvelens.training.engine.settings import Share

_LEVELS = np.arange(256, dtype=np.float32)[:, None, None] / 255


class Augmentation(Strict):
    rotate: bool = False
    mirror: bool = True
    zoom: Share = 0.1
    shift: Share = 0.0
    colour: Share = 0.1


def augment(image: Pixels, settings: Augmentation, rng: Generator) -> Pixels:
    image = reframe(shift(image, settings.shift, rng), settings, rng)
    return recolour(image, settings.colour, rng) if settings.colour else image


def shift(image: Pixels, share: float, rng: Generator) -> Pixels:
    """Translate by whole pixels, with reflection padding."""
    height, width = image.shape[:2]
    if not (most := round(share * min(height, width))):
        return image
    top, left = divmod(int(rng.random() * (2 * most + 1) ** 2), 2 * most + 1)
    padded = cv2.copyMakeBorder(image, most, most, most, most, cv2.BORDER_REFLECT)
    return np.asarray(padded[top : top + height, left : left + width], np.uint8)


def reframe(image: Pixels, settings: Augmentation, rng: Generator) -> Pixels:
    """Apply a random flip and affine warp, with black fill. Half the time it skips resampling, as serving does."""
    height, width = image.shape[:2]
    if settings.mirror and rng.random() < 0.5:
        image = image[:, ::-1]
    if not (settings.zoom or settings.rotate):
        return np.ascontiguousarray(image)
    if rng.random() < 0.5:
        quarter_turns = int(rng.integers(4)) * (1 if height == width else 2) if settings.rotate else 0
        return np.ascontiguousarray(np.rot90(image, quarter_turns))
    angle = rng.uniform(0, 360) if settings.rotate else 0
    zoom = 1 + settings.zoom * rng.uniform(-1, 1)
    matrix = np.asarray(cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, zoom), float)
    matrix[:, 2] += settings.zoom / 2 * rng.uniform(-1, 1, 2) * (width, height)
    return np.asarray(cv2.warpAffine(image, matrix, (width, height)), np.uint8)


def recolour(image: Pixels, strength: float, rng: Generator) -> Pixels:
    """Apply colour jitter: saturation and hue, then a gain and a gamma for each channel. Black stays black.

    A gamma scales optical density, as a stronger or weaker stain does.
    """
    saturation = np.exp(1.5 * strength * rng.uniform(-1, 1))
    mixing = saturation * np.eye(3) + (1 - saturation) / 3 + rng.normal(0, strength / 4, (3, 3))
    mixing += np.diag(1 - mixing.sum(axis=1))  # Grey stays grey.
    gamma = np.exp(strength * (1.5 * rng.uniform(-1, 1) + 0.4 * rng.uniform(-1, 1, 3)))
    gain = np.exp(strength * (rng.uniform(-1, 0.25) + 0.25 * rng.uniform(-1, 1, 3)))
    curves = (255 * gain * _LEVELS**gamma).clip(0, 255).round().astype(np.uint8)
    return np.asarray(cv2.LUT(cv2.transform(image, mixing), curves), np.uint8)


def degrade(image: Pixels, rng: Generator, *, blur: float = 1.5) -> Pixels:
    """Simulate poorer optics and cameras, by random blur or sharpening, noise and JPEG compression."""
    result: cv2.typing.MatLike = image
    focus = rng.random()
    if focus < 0.35:
        result = cv2.GaussianBlur(result, (0, 0), log_uniform(rng, blur / 3, blur))
    elif focus < 0.5:
        amount = rng.uniform(0.3, 1.2)
        result = cv2.addWeighted(result, 1 + amount, cv2.GaussianBlur(result, (0, 0), 1.2), -amount, 0)
    if rng.random() < 0.3:
        noise = rng.standard_normal(image.shape, np.float32) * log_uniform(rng, 1, 6)
        result = cv2.add(result, noise, dtype=cv2.CV_8U)
    if rng.random() < 0.3:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))]
        result = np.asarray(cv2.imdecode(cv2.imencode(".jpg", result, quality)[1], cv2.IMREAD_COLOR))
    return np.asarray(result, np.uint8)
