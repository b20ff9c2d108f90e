"""The documented limits on input. Each is a judgement, set well above the largest ordinary upload."""

from curvelens.models.errors import ImageError

MAX_PIXELS = 250_000_000
MAX_IMAGE_BYTES = 400_000_000
MAX_IMAGES_PER_REQUEST = 1_000
MAX_REQUEST_BYTES = 4_000_000_000
MAX_TIFF_PLANES = 10_000


def too_many_pixels() -> ImageError:
    """Build the error for an image above `MAX_PIXELS`."""
    return ImageError(f"The image has more than {MAX_PIXELS // 10**6} megapixels.", code="image_too_large")


def no_such_page(page: int, pages: int) -> ImageError:
    """Build the error for a page, counted from 0, that the file does not have."""
    return ImageError(f"The file has no page {page + 1:,}: it has {pages:,}.")
