"""Detecting files that version 1 of the decoder turned into different pixels, so that their vectors are updated.

That version composited all transparency on black, let one hot pixel set the white level, and read TIFFs with Pillow.
"""

import io

from PIL import Image

from curvelens.models.images import jpeg, png
from curvelens.models.images.colour import is_deep
from curvelens.models.images.decode import FORMATS, TIFF_SIGNATURES
from curvelens.models.images.transparency import BLACK, background

HEAD_BYTES = 1_024


def is_unchanged(head: bytes) -> bool:
    """Say whether a file's first `HEAD_BYTES` prove that it decodes as it always did."""
    return head.startswith(jpeg.SIGNATURE) or (head.startswith(png.SIGNATURE) and png.is_plain(head))


def may_have_changed(data: bytes) -> bool:
    """Say whether a whole file may decode differently than under version 1."""
    if data.startswith(TIFF_SIGNATURES):
        return True
    try:
        file = Image.open(io.BytesIO(data), formats=FORMATS)
        return is_deep(file, data) or (file.has_transparency_data and background(file.convert("RGBA")) != BLACK)
    except Exception:  # A file that cannot be decoded has no new pixels.
        return False
