"""Files that hold several fields, as microscope software saves them."""

from collections.abc import Iterable

from curvelens.models.errors import ImageError, InputError, LimitError
from curvelens.models.images.decode import count_pages
from curvelens.models.images.limits import MAX_IMAGES_PER_REQUEST
from curvelens.models.images.sources import ImageSource


def split_pages(files: Iterable[ImageSource]) -> list[ImageSource]:
    """One source for each photo in the files."""
    photos: list[ImageSource] = []
    for file in files:
        try:
            pages = count_pages(file.read())
        except ImageError:  # The reader will say why.
            pages = 1
        check_slide_size(len(photos) + pages)
        photos += [file] if pages == 1 else map(file.on_page, range(1, pages + 1))
    return photos


def check_slide_size(photos: int) -> None:
    if not photos:
        raise InputError("There are no images to read.", code="no_images")
    if photos > MAX_IMAGES_PER_REQUEST:
        raise LimitError(f"A slide holds at most {MAX_IMAGES_PER_REQUEST:,} photos. Each page of a file is one.")
