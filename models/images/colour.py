"""Converting every pixel format to 8-bit RGB."""

import io

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from curvelens.models.images import png
from curvelens.models.images.depth import to_eight_bits
from curvelens.models.images.transparency import flattened

_DEEP_GREY_MODES = {"I", "I;16", "I;16B", "I;16L", "I;16N", "F"}

cv2.setNumThreads(0)  # Callers already run one image on each core.


def to_rgb(image: Image.Image, data: bytes) -> Image.Image:
    """Load an image that was opened from `data`, and convert it to 8-bit RGB."""
    if is_deep(image, data):
        grey = image.mode in _DEEP_GREY_MODES
        image = Image.fromarray(to_eight_bits(np.asarray(image))) if grey else _read_deep_png(data, image.tell())
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        screen = ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB") or image

    image.load()
    if image.has_transparency_data:
        return flattened(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def is_deep(image: Image.Image, data: bytes) -> bool:
    """Say whether an image's samples have more than eight bits."""
    return image.mode in _DEEP_GREY_MODES or (image.format == "PNG" and png.is_deep(data))


def _read_deep_png(data: bytes, frame: int) -> Image.Image:
    """Decode a 16-bit colour PNG with imagecodecs. Pillow keeps only the high byte, which turns 12-bit data black."""
    from imagecodecs import apng_decode, png_decode

    samples = apng_decode(data, index=frame) if png.is_animated(data) else png_decode(png.with_end(data))
    image = Image.fromarray(to_eight_bits(samples[..., :3] if samples.shape[2] >= 3 else samples[..., 0]))
    if samples.shape[2] % 2 == 0:
        image.putalpha(Image.fromarray(to_eight_bits(samples[..., -1], hot_pixels=False)))
    return image


def is_grey(pixels: NDArray[np.uint8]) -> bool:
    """Say whether RGB channels differ by at most 4 levels, a judgement of what compression adds to a grey image."""
    return bool(np.ptp(pixels[::8, ::8], axis=-1).max() <= 4)
