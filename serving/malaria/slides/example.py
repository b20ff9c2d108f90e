"""The example slide is made of four synthetic fields, drawn from a fixed seed."""

import numpy as np
from PIL import Image

from curvelens.models.images.encode import encode
from curvelens.models.images.sources import ImageSource
from curvelens.serving.malaria.synthetic.field import draw_field

NAME = "Synthetic example"
_INFECTED_PER_FIELD = (3, 1, 4, 2)


def example_photos() -> list[ImageSource]:
    rng = np.random.default_rng(0)
    fields = (Image.fromarray(draw_field(rng, infected=count).pixels) for count in _INFECTED_PER_FIELD)
    return [
        ImageSource.from_bytes(encode(field, "jpeg", quality=95), f"synthetic-{number}.jpg")
        for number, field in enumerate(fields, 1)
    ]
