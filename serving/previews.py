"""Small copies that any browser can show, made by the decoder that the models see through."""

from collections.abc import Sequence

from PIL import Image

from curvelens.models.errors import ImageError
from curvelens.models.images.decode import decode
from curvelens.models.images.encode import data_url, encode
from curvelens.models.images.sources import ImageSource
from curvelens.serving.results import Failure, Preview

SIDE = 160


def previews(sources: Sequence[ImageSource], side: int = SIDE) -> list[Preview | Failure]:
    return [_preview(source, side) for source in sources]


def thumbnail(content: bytes) -> bytes:
    return encode(_reduced(content, 2 * SIDE), "jpeg")


def _preview(source: ImageSource, side: int) -> Preview | Failure:
    try:
        return Preview(name=source.name, data_url=data_url(_reduced(source.read(), side)))
    except ImageError as error:
        return Failure.of(source.name, error)


def _reduced(content: bytes, side: int) -> Image.Image:
    image = decode(content, shorter_side=side).image
    image.thumbnail((side, side))
    return image
