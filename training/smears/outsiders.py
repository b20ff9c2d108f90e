"""Pictures that are not blood: photos of other things, and drawn patterns."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from curvelens.models.drawing.chance import log_uniform
from curvelens.models.images.decode import Pixels

PHOTO_SIZE = (32, 32)


def outsider(photos: Pixels, size: int, rng: Generator) -> Pixels:
    kind = rng.random()
    if kind < 0.4:
        picture = _detail(photos[rng.integers(len(photos))], rng)
    elif kind < 0.65:
        picture = _collage(photos, rng)
    elif kind < 0.75:
        picture = _texture(rng)
    else:
        picture = _drawing(rng)
    method = cv2.INTER_AREA if len(picture) > size else (cv2.INTER_LINEAR, cv2.INTER_CUBIC)[rng.integers(2)]
    return np.asarray(cv2.resize(picture, (size, size), interpolation=method), np.uint8)


def _detail(photo: Pixels, rng: Generator) -> Pixels:
    side = min(len(photo), int(rng.integers(len(photo) // 2, 3 * len(photo) // 2)))
    top, left = rng.integers(len(photo) - side + 1, size=2)
    return photo[top : top + side, left : left + side]


def _collage(photos: Pixels, rng: Generator) -> Pixels:
    """Finer detail than one small photo has. Some repeat one thing, as a shelf or a crate of fruit does."""
    across = int(rng.integers(3, 7))
    places = rng.integers(len(photos), size=1 if rng.random() < 0.3 else across**2)
    tiles = photos[np.resize(places, (across, across))]
    return _detail(np.vstack([np.hstack(list(row)) for row in tiles]), rng)


def _texture(rng: Generator) -> Pixels:
    """From one flat colour, through gradients, to noise."""
    grain = int(log_uniform(rng, 1, 100))
    noise = rng.standard_normal((grain, grain, int(rng.choice([1, 3])))) * log_uniform(rng, 1, 90)
    return np.asarray((rng.uniform(0, 255, 3) + noise).clip(0, 255), np.uint8)


def _drawing(rng: Generator) -> Pixels:
    """Boxes, lines and lettering, as on a screen or a page."""
    side = 160

    def colour() -> list[float]:
        return [
            float(level) for level in (rng.uniform(0, 255, 3) if rng.random() < 0.5 else [rng.choice([15, 245])] * 3)
        ]

    page = np.full((side, side, 3), colour(), np.uint8)
    for kind in rng.integers(4, size=rng.integers(1, 12)):
        start, end = (rng.integers(-10, side + 10, 2).tolist() for _ in range(2))
        if kind == 0:
            cv2.rectangle(page, start, end, colour(), int(rng.choice([-1, 1, 3])))
        elif kind == 1:
            cv2.line(page, start, end, colour(), int(rng.integers(1, 6)))
        else:
            text = "".join(rng.choice(list(string.ascii_letters + string.digits + " " * 10), 20))
            cv2.putText(page, text, (start[0] - 60, start[1]), 0, log_uniform(rng, 0.25, 4), colour(), int(kind) - 1)
    return page
