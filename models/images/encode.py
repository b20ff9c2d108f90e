"""From pixels back to a file. Nothing of the original's metadata goes with them."""

import base64
import io
from typing import Literal

from PIL import Image

Format = Literal["jpeg", "png"]


def encode(image: Image.Image, kind: Format, *, quality: int = 85) -> bytes:
    bare = image.copy()
    bare.info = {}
    buffer = io.BytesIO()
    bare.save(buffer, kind, quality=quality, subsampling=0)  # A chromatin dot is a few pixels of colour.
    return buffer.getvalue()


def data_url(image: Image.Image) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(encode(image, "jpeg")).decode()
