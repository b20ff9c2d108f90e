"""Small copies that any browser can show, made by the decoder that the models see through."""

from collections.abc import Sequence

from curvelens.models.errors import ImageError
from curvelens.models.images.decode import decode
from curvelens.models.images.encode import data_url
from curvelens.models.images.sources import ImageSource
from curvelens.serving.results import Failure, Preview

_SIDE = 160


def previews(sources: Sequence[ImageSource]) -> list[Preview | Failure]:
    return [_preview(source) for source in sources]


def _preview(source: ImageSource) -> Preview | Failure:
    try:
        image = decode(source.read(), shorter_side=_SIDE).image
    except ImageError as error:
        return Failure.of(source.name, error)
    image.thumbnail((_SIDE, _SIDE))
    return Preview(name=source.name, data_url=data_url(image))
