"""Part of an image, as an image of its own."""

import math

from curvelens.models.images.decode import decode
from curvelens.models.images.encode import encode
from curvelens.models.images.sources import ImageSource

_LONGEST_SIDE = 1024


def cropped(source: ImageSource, box: tuple[float, float, float, float]) -> ImageSource:
    """`box` is left, top, right and bottom, as shares of the upright image. The cut is made when it is read."""

    def cut() -> bytes:
        image = decode(source.read()).image
        left, top, right, bottom = (round(share * side, 6) for share, side in zip(box, 2 * image.size, strict=True))
        part = image.crop(
            (int(left), int(top), max(math.ceil(right), int(left) + 1), max(math.ceil(bottom), int(top) + 1))
        )
        part.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        return encode(part, "png")

    return ImageSource(source.name, source.size, cut)
