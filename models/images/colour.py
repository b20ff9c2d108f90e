"""Every pixel format to 8-bit RGB, with transparency composited on black."""

import io
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageFile

_DEEP_GREY_MODES = {"I", "I;16", "I;16B", "I;16L", "I;16N", "F"}
_SENSOR_DEPTHS = (8, 10, 12, 14, 16, 32)
_BITS_PER_SAMPLE = 258

cv2.setNumThreads(0)  # Callers spread whole images over the cores.


def to_rgb(file: ImageFile.ImageFile, data: bytes) -> Image.Image:
    image: Image.Image = file
    if _is_deep_colour(file, data):
        image = _read_deep_colour(data)
    elif file.mode in _DEEP_GREY_MODES:
        image = Image.fromarray(_to_eight_bits(np.asarray(file)))
    elif file.mode == "CMYK" and (profile := file.info.get("icc_profile")):
        screen = ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(file, io.BytesIO(profile), screen, outputMode="RGB") or file

    image.load()
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", layer.size)
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")


def _is_deep_colour(file: ImageFile.ImageFile, data: bytes) -> bool:
    if file.mode not in ("RGB", "RGBA"):
        return False
    if file.format == "TIFF":
        return bool(np.max(file.getexif().get(_BITS_PER_SAMPLE, 8)) == 16)
    return file.format == "PNG" and data[24] == 16


def _read_deep_colour(data: bytes) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour, which turns 12-bit camera data black."""
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise OSError("damaged 16-bit image")
    image = Image.fromarray(_to_eight_bits(samples[..., 2::-1]))
    if samples.shape[2] == 4:
        image.putalpha(Image.fromarray(_to_eight_bits(samples[..., 3])))
    return image


def _to_eight_bits(samples: NDArray[Any]) -> NDArray[np.uint8]:
    """Rescale from the smallest usual sensor depth that holds the brightest sample."""
    if samples.dtype.kind == "f":
        samples = np.nan_to_num(samples, posinf=0)
    brightest = float(samples.max())
    if samples.dtype.kind == "f" and brightest <= 1:
        white = 1.0
    else:
        white = next((2.0**bits - 1 for bits in _SENSOR_DEPTHS if brightest < 2**bits), brightest)
    scaled = np.multiply(samples, 255 / white, dtype=np.float32)
    return np.asarray(np.rint(scaled, out=scaled).clip(0, 255, out=scaled), np.uint8)
