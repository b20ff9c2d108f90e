"""Encoding pixels as JPEG or PNG, without any of the original's metadata."""

import base64
import io
from typing import Literal

from PIL import Image

Format = Literal["jpeg", "png"]


def encode(image: Image.Image, kind: Format, *, quality: int = 85) -> bytes:
    bare = image.copy()
    bare.info = {}
    buffer = io.BytesIO()
    bare.save(buffer, kind, quality=quality, subsampling=0)  # Chroma subsampling would blur a chromatin dot.
    return buffer.getvalue()


def data_url(image: Image.Image) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(encode(image, "jpeg")).decode()
