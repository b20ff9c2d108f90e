"""Which photos on disk belong to which slide."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from curvelens.models.errors import NotFoundError
from curvelens.models.images.sources import ImageSource, find_images, readable

OVERLAY_SUFFIX = ".overlay.jpg"


def find_slides(paths: Sequence[Path]) -> dict[str, list[ImageSource]]:
    """The photos of each slide, by its name. Photos that share a folder share a slide.

    Named files are kept apart by folder too: `day/*/*.jpg` must never pool several patients into one verdict.
    """
    photos: dict[Path, list[ImageSource]] = defaultdict(list)
    for photo in find_images(paths):
        if not photo.name.endswith(OVERLAY_SUFFIX):
            photos[Path(os.path.normpath(photo.absolute())).parent].append(ImageSource.from_path(photo))
    if not photos:
        raise NotFoundError(f"There are no photos in {', '.join(map(str, paths))}.")
    root = os.path.commonpath([folder.parent for folder in photos])
    return {readable(folder.relative_to(root)): files for folder, files in photos.items()}
