"""Decoding a TIFF's pages to 8-bit images."""

import io
import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

from curvelens.models.errors import ImageError
from curvelens.models.images.depth import to_eight_bits
from curvelens.models.images.limits import MAX_PIXELS, no_such_page, too_many_pixels
from curvelens.models.images.tiff.layout import PagePlanes, find_pages
from curvelens.models.images.tiff.metadata import PRIMARIES, Tint
from curvelens.models.images.tiff.planes import Plane, main_series, open_tiff

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)

logging.getLogger("tifffile").disabled = True  # Odd metadata is tolerated, and damage raises.


def count_pages(data: bytes) -> int:
    """Count the pages. Pixels are read only if metadata cannot tell three grey pages from three channels."""
    with open_tiff(data) as tiff:
        return len(find_pages(tiff))


def count_pixels(data: bytes) -> int:
    """Count the pixels of the largest picture."""
    with open_tiff(data) as tiff:
        return max(math.prod(Plane(series, 0).shape[:2]) for series in main_series(tiff))


def read_page(data: bytes, page: int) -> tuple[Image.Image, object, int]:
    """Return one picture, the EXIF orientation that is still to be applied to it, and the number of pictures."""
    with open_tiff(data) as tiff:
        pages = find_pages(tiff)
        if not 0 <= page < len(pages):
            raise no_such_page(page, len(pages))
        tags = (plane := pages[page].planes[0]).tags
        try:
            image = _composite(pages[page]) if pages[page].tints else _image(plane)
        except ImageError:
            raise
        except Exception:
            if pages[page].tints or tags.bitspersample > 8 or plane.series[plane.index] is not tags:
                raise
            return _read_by_libtiff(data, tags), 1, len(pages)
        return image, tags.tags.valueof("Orientation"), len(pages)


def _composite(page: PagePlanes) -> Image.Image:
    if np.prod(page.planes[0].shape) * len(page.planes) > len(PRIMARIES) * MAX_PIXELS:
        raise too_many_pixels()
    channels = np.concatenate([plane.read() for plane in page.planes], axis=2)
    return _mixed(_scaled(channels, page.planes[0].tags), page.tints)


def _mixed(channels: NDArray[np.uint8], tints: Sequence[Tint]) -> Image.Image:
    """Add up the channels in their tints, as ImageJ's composite does."""
    if sorted(tints) == sorted(PRIMARIES):
        return Image.fromarray(channels[..., [tints.index(primary) for primary in PRIMARIES]])
    return Image.fromarray(np.rint(channels @ np.array(tints, np.float32)).clip(0, 255).astype(np.uint8))


def _image(plane: Plane) -> Image.Image:
    tags, samples = plane.tags, plane.read()
    extras = tags.extrasamples
    if tags.photometric == PHOTOMETRIC.RGB and samples.shape[2] == 4 and not extras:
        extras = (EXTRASAMPLE.UNASSALPHA,)
    alphas = {samples.shape[2] - len(extras) + place: kind for place, kind in enumerate(extras) if kind in _ALPHA}
    image = _colours(np.delete(samples, list(alphas), axis=2) if alphas else samples, tags)
    if not alphas or image.mode == "CMYK":
        return image
    alpha = Image.fromarray(_scaled(samples[..., (place := min(alphas))], tags, hot_pixels=False))
    mode = "RGBa" if alphas[place] == EXTRASAMPLE.ASSOCALPHA else "RGBA"
    return Image.merge(mode, [*image.convert("RGB").split(), alpha]).convert("RGBA")


def _colours(samples: NDArray[Any], tags: TiffPage) -> Image.Image:
    photometric, count = tags.photometric, samples.shape[2]
    if photometric == PHOTOMETRIC.YCBCR and tags.compression == COMPRESSION.JPEG and tags.planarconfig == 1:
        photometric = PHOTOMETRIC.RGB  # The codec has converted it.
    if photometric in (*_GREY, PHOTOMETRIC.RGB):
        levels = _scaled(samples[..., :3] if count >= 3 else samples[..., 0], tags)
        return Image.fromarray(~levels if photometric == PHOTOMETRIC.MINISWHITE else levels)
    if photometric == PHOTOMETRIC.PALETTE and (palette := tags.colormap) is not None:
        colours = palette.T >> 8 if palette.max() > 255 else palette.T  # Some writers fill the low byte alone.
        return Image.fromarray(colours.astype(np.uint8)[samples[..., 0].astype(np.uint16)])
    size = samples.shape[1], samples.shape[0]
    if photometric == PHOTOMETRIC.YCBCR and tags.bitspersample == 8:
        return Image.frombytes("YCbCr", size, samples[..., :3].tobytes())
    if photometric == PHOTOMETRIC.SEPARATED:
        inks = samples[..., :4] >> (tags.bitspersample - 8)  # Low CMYK values mean light, so never stretch them.
        image = Image.frombytes("CMYK", size, inks.astype(np.uint8).tobytes())
        image.info["icc_profile"] = tags.iccprofile
        return image
    raise NotImplementedError(photometric)


def _scaled(samples: NDArray[Any], tags: TiffPage, *, hot_pixels: bool = True) -> NDArray[np.uint8]:
    if tags.bitspersample < 8:
        return np.asarray(np.rint(samples * np.float32(255 / (2**tags.bitspersample - 1))), np.uint8)
    return to_eight_bits(samples, hot_pixels=hot_pixels)


def _read_by_libtiff(data: bytes, tags: TiffPage) -> Image.Image:
    """Decode with Pillow, upright, what tifffile cannot convert: subsampled YCbCr, Lab and old-style JPEG."""
    file = Image.open(io.BytesIO(data), formats=("TIFF",))
    (directory,) = tags.treeindex
    file.seek(directory)
    file.load()
    return file
