"""Thumbnails that any browser can show, made by the same decoder that the models use."""

from functools import lru_cache

from PIL import Image

from curvelens.models.images.decode import decode
from curvelens.models.images.encode import data_url, encode
from curvelens.models.images.sources import ImageSource
from curvelens.serving.inference.results import Preview
from curvelens.serving.inference.tasks import BATCH_SIZE, Task

SIDE = 160

THUMBNAIL = Task.each(lambda source: encode(_reduced(source, 2 * SIDE), "jpeg"))
"""Makes the JPEG that is shown for a stored item."""


@lru_cache(maxsize=8)  # A task learns its cost from its runs.
def preview_task(side: int) -> Task[Preview, Preview]:
    """Make the task for thumbnails of at most `side` pixels, as data URLs."""

    def preview(source: ImageSource) -> Preview:
        return Preview(name=source.name, data_url=data_url(_reduced(source, side)))

    return Task.each(preview, batch_size=BATCH_SIZE)


def _reduced(source: ImageSource, side: int) -> Image.Image:
    image = decode(source.read(), shorter_side=side).image
    image.thumbnail((side, side))
    return image
