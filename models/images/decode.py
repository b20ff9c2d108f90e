"""The one image decoder, used by training, serving and previews."""

import io
import math
import warnings
from dataclasses import dataclass

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from curvelens.models.errors import ImageError
from curvelens.models.images import jpeg, png
from curvelens.models.images.colour import to_rgb
from curvelens.models.images.limits import MAX_PIXELS, no_such_page, too_many_pixels

Pixels = NDArray[np.uint8]

DECODER_VERSION = 2  # Increase it when a file that was readable decodes to different pixels: see `changes`.

# Pillow knows more formats, but some of them run outside programs.
FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "HEIF", "BMP", "GIF", "PPM", "JPEG2000")
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_EXIF_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SWAPS_SIDES = {_EXIF_TRANSPOSES[orientation] for orientation in (5, 6, 7, 8)}
_SIGNATURES = (png.SIGNATURE, jpeg.SIGNATURE, b"GIF8", *TIFF_SIGNATURES)

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
Image.init()
Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own default lies below a 108 MP phone photo.
warnings.filterwarnings("ignore", module=r"PIL\.")  # Damaged metadata is tolerated, and size is checked here.


@dataclass(frozen=True, slots=True)
class Picture:
    """An upright RGB image, perhaps decoded below its full `width` and `height`, from a file of `pages` pictures."""

    image: Image.Image
    width: int
    height: int
    pages: int = 1


def decode(data: bytes, *, shorter_side: int | None = None, page: int = 0) -> Picture:
    """Decode one `page` of a file, counted from 0. The format is detected from the content.

    With `shorter_side`, a JPEG may be downscaled while it is decoded, but never below that size.
    """
    if not data:
        raise ImageError("The file is empty.", code="empty_image")
    try:
        return _decode_tiff(data, page) if data.startswith(TIFF_SIGNATURES) else _decode(data, shorter_side, page)
    except ImageError:
        raise
    except Image.DecompressionBombError as error:
        raise too_many_pixels() from error
    except Exception as error:  # Codecs raise nearly every kind of exception on damaged bytes.
        if isinstance(error, UnidentifiedImageError) and not data.startswith(_SIGNATURES):
            message = "This is not an image. Use JPEG, PNG, TIFF, HEIC, WebP, AVIF, BMP or GIF."
            raise ImageError(message, code="not_an_image") from error
        raise ImageError("The image is cut off or damaged. Copy or save it again.", code="damaged_image") from error


def load_pixels(data: bytes, size: tuple[int, int]) -> Pixels:
    """Decode a file and resize it to `size` (height, width), as an encoder's input."""
    return stretch(decode(data, shorter_side=4 * max(size)).image, size)


def stretch(image: Image.Image, size: tuple[int, int]) -> Pixels:
    """Resize bilinearly to `size` (height, width), ignoring the aspect ratio, as training and serving both do."""
    return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR, reducing_gap=4))


def count_pages(data: bytes) -> int:
    """Count the separate pictures in a file from its headers. A file that cannot be read counts as one."""
    # A phone's JPEG may carry a depth map or a preview, which does not count as a page.
    if data.startswith(jpeg.SIGNATURE) or (data.startswith(png.SIGNATURE) and not png.is_animated(data)):
        return 1
    try:
        if data.startswith(TIFF_SIGNATURES):
            from curvelens.models.images.tiff import reading

            return reading.count_pages(data)
        return max(1, getattr(Image.open(io.BytesIO(data), formats=FORMATS), "n_frames", 1))
    except Exception:  # `decode` reports the error.
        return 1


def count_pixels(data: bytes) -> int:
    """Count a picture's pixels from its header, since a small file can hold a huge image. Return 0 if unreadable."""
    try:
        if data.startswith(png.SIGNATURE):
            return math.prod(png.size(data))
        if data.startswith(TIFF_SIGNATURES):
            from curvelens.models.images.tiff import reading

            return reading.count_pixels(data)
        return math.prod(Image.open(io.BytesIO(data), formats=FORMATS).size)
    except Exception:  # `decode` reports the error.
        return 0


def _decode(data: bytes, shorter_side: int | None, page: int) -> Picture:
    try:
        return _decode_frame(data, shorter_side, page)
    except OSError:
        if data.startswith(jpeg.SIGNATURE) and (whole := jpeg.with_end(data)):
            return _decode_frame(whole, shorter_side, page)
        raise


def _decode_frame(data: bytes, shorter_side: int | None, page: int) -> Picture:
    file, pages = Image.open(io.BytesIO(data), formats=FORMATS), count_pages(data)
    if not 0 <= page < pages:
        raise no_such_page(page, pages)
    if page:
        # A HEIF file opens at its primary image, which need not be stored first.
        file.seek(page - 1 if page <= file.tell() else page)
    if math.prod(size := file.size) > MAX_PIXELS:
        raise too_many_pixels()
    if shorter_side:
        file.draft(None, (shorter_side, shorter_side))
    return _upright(to_rgb(file, data), size, _orientation(file), pages)


def _decode_tiff(data: bytes, page: int) -> Picture:
    from curvelens.models.images.tiff.reading import read_page

    image, orientation, pages = read_page(data, page)
    return _upright(to_rgb(image, data), image.size, orientation, pages)


def _orientation(file: ImageFile.ImageFile) -> object:
    try:
        return file.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # A damaged EXIF tag must not make the photo unreadable.
        return None


def _upright(image: Image.Image, size: tuple[int, int], orientation: object, pages: int) -> Picture:
    turn = next((turn for code, turn in _EXIF_TRANSPOSES.items() if code == orientation), None)
    width, height = reversed(size) if turn in _SWAPS_SIDES else size
    return Picture(image if turn is None else image.transpose(turn), width, height, pages)
