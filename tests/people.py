"""Drawn people, each in clothes of their own, and vectors that cluster as people do."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from curvelens.models.geometry import sphere
from curvelens.models.images.sources import ImageSource
from curvelens.serving.galleries.options import VectorItem
from tests.pictures import saved


def person_image(who, shot=0):
    own, chance = np.random.default_rng([1, who]), np.random.default_rng([2, who, shot])
    shirt, trousers, shoes, print_ = (tuple(own.integers(256, size=3).tolist()) for _ in range(4))
    image = Image.new("RGB", (64, 128), (int(chance.integers(120, 140)),) * 3)
    pen, x, knee = ImageDraw.Draw(image), 32 + int(chance.integers(-2, 3)), int(own.choice((92, 118)))
    pen.ellipse((x - 7, 4, x + 7, 22), (200, 160, 130))
    pen.chord((x - 8, 2, x + 8, 20), 180, 360, (30, 20, 20))
    for left in (x - 12, x + 2):
        pen.rectangle((left, 64, left + 10, 118), (200, 160, 130))
        pen.rectangle((left, 64, left + 10, knee), trousers)
        pen.ellipse((left - 1, 116, left + 11, 125), shoes)
    pen.rounded_rectangle((x - 17, 22, x + 17, 68), 7, shirt)
    pen.rectangle((x - 10, 32, x + 10, 32 + int(own.integers(2, 24))), print_)
    return image.filter(ImageFilter.GaussianBlur(0.8))


@cache
def crop(who, shot=0):
    return ImageSource.from_bytes(saved(person_image(who, shot), "JPEG", quality=92), f"{who}-{shot}.jpg")


def write_people(folder, people, shots, name="{who:04}_c{camera}s1_{shot:06}_00.jpg"):
    for who in people:
        for shot in shots:
            path = folder / name.format(who=who, shot=shot, camera=1 + shot % 3)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(crop(who, shot).read())
    return folder


def clustered(people, each, *, seed=0, spread=0.6, dimensions=512, shift=0.0):
    """Row `i` shows person `i // each`. A `shift` draws everybody together, as a new camera does."""
    rank = min(48, dimensions)
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((dimensions, rank)))[0].T
    rng = np.random.default_rng([3, seed])
    points = rng.standard_normal((people, rank)).repeat(each, axis=0) + spread * rng.standard_normal(
        (people * each, rank)
    )
    points = (points / np.linalg.norm(points, axis=1, keepdims=True) + shift * np.eye(rank)[0]) @ basis
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)


def on_the_sphere(people, each, seed=0):
    """In the small space of the `malaria` model, in which a large gallery is quick to make."""
    return sphere.embed(clustered(people, each, seed=seed, dimensions=32))


def as_items(vectors, each=1, start=0):
    return [
        VectorItem(vector=vector, label=f"p{row // each}", metadata={"camera": row % 6, "row": row})
        for row, vector in enumerate(vectors, start)
    ]
