"""Pictures that are not blood: photos of other things, and drawn patterns."""

import string

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from curvelens.models.images.decode import Pixels
from curvelens.serving.malaria.synthetic.sampling import log_uniform
from curvelens.training.data.disk_array import DiskArray

PHOTO_SIZE = (32, 32)
_LETTERS = np.array(list(string.ascii_letters + string.digits + " " * 10))


def outsider(photos: DiskArray, size: int, rng: Generator) -> Pixels:
    kind = rng.random()
    if kind < 0.25:
        picture = _detail(photos[rng.integers(len(photos))], rng)
    elif kind < 0.45:
        picture = _dark_spot(photos[rng.integers(len(photos))], rng)
    elif kind < 0.64:
        picture = _collage(photos, rng)
    else:
        return drawn_outsider(size, rng)
    return _resized(picture, size, rng)


def drawn_outsider(size: int, rng: Generator) -> Pixels:
    kind = rng.random()
    return _resized((_texture if kind < 0.22 else _document if kind < 0.5 else _drawing)(rng), size, rng)


def _resized(picture: Pixels, size: int, rng: Generator) -> Pixels:
    method = cv2.INTER_AREA if len(picture) > size else (cv2.INTER_LINEAR, cv2.INTER_CUBIC)[rng.integers(2)]
    return np.asarray(cv2.resize(picture, (size, size), interpolation=method), np.uint8)


def _detail(photo: Pixels, rng: Generator) -> Pixels:
    side = min(len(photo), int(rng.integers(len(photo) // 2, 3 * len(photo) // 2)))
    top, left = rng.integers(len(photo) - side + 1, size=2)
    return photo[top : top + side, left : left + side]


def _dark_spot(photo: Pixels, rng: Generator) -> Pixels:
    """A few pixels around a spot that is darker than its surroundings, which the finder may take for a cell."""
    side = int(rng.integers(8, 22))
    green = photo[..., 1].astype(np.float32)
    darkness = cv2.blur(green, (side, side)) - cv2.blur(green, (2 * side // 3,) * 2)
    inner = darkness[side // 2 : side // 2 - side, side // 2 : side // 2 - side]
    top, left = np.unravel_index(inner.argmax(), inner.shape)
    return photo[top : top + side, left : left + side]


def _collage(photos: DiskArray, rng: Generator) -> Pixels:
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


def _document(rng: Generator) -> Pixels:
    """Blocks of small print, as on a page or a screen seen whole."""
    side, paper = 192, rng.uniform(215, 255, 3) if rng.random() < 0.7 else rng.uniform(0, 60, 3)
    page = np.full((side, side, 3), paper, np.uint8)
    for _ in range(rng.integers(1, 4)):
        left, top = (rng.random(2) ** 2 * 0.6 * side).astype(int).tolist()
        pitch, ink = int(rng.integers(3, 14)), (255 - paper + rng.uniform(-60, 60, 3)).tolist()
        letters = int(rng.uniform(0.4, 1) * 2.4 * (side - left) / pitch)
        for base in range(top + pitch, int(rng.integers(top, side) + side) // 2, pitch):
            cv2.putText(page, _words(letters, rng), (left, base), 0, pitch / 40, ink, 1, cv2.LINE_AA)
    return page


def printed_page(side: int, rng: Generator) -> Pixels:
    """Draw a page of print whose letters are about as large as cells, which a detector could take them for."""
    paper = rng.uniform(190, 255, 3) if rng.random() < 0.85 else rng.uniform(0, 70, 3)
    ink = rng.uniform(0, 170, 3) if paper.mean() > 128 else rng.uniform(150, 255, 3)
    page, height = Image.new("RGB", (side, side), tuple(paper.astype(int))), log_uniform(rng, 16, 70)
    text = "\n".join(_words(int(3 * side / height), rng).lower() for _ in range(int(side / height) + 1))
    spacing, bold = height * rng.uniform(0.05, 0.7), height * rng.uniform(0, 0.04) * (rng.random() < 0.4)
    ImageDraw.Draw(page).text(
        (0, 0), text, tuple(ink.astype(int)), spacing=spacing, stroke_width=bold, font_size=height
    )
    return np.asarray(page)


def _words(length: int, rng: Generator) -> str:
    return "".join(rng.choice(_LETTERS, length))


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
            text = _words(20, rng)
            cv2.putText(page, text, (start[0] - 60, start[1]), 0, log_uniform(rng, 0.25, 4), colour(), int(kind) - 1)
    return page
