"""Grouping the photos on disk into slides."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from curvelens.models.errors import NotFoundError
from curvelens.models.images.sources import ImageSource, find_images, readable

OVERLAY_SUFFIX = ".overlay.jpg"


@dataclass(frozen=True)
class FoundSlides:
    """Each slide's photos, by its name. `is_one_slide` is false for a folder of slides, even if it holds only one."""

    photos: dict[str, list[ImageSource]]
    is_one_slide: bool


def find_slides(paths: Sequence[Path]) -> FoundSlides:
    """Make a slide of each folder that holds photos, and one more of all the files that are named directly."""
    photos: dict[Path, list[ImageSource]] = defaultdict(list)
    named = [path for path in paths if not path.is_dir()]
    for photo in find_images(named):
        photos[_absolute(named[0]).parent].append(ImageSource.from_path(photo))
    for photo in find_images(path for path in paths if path.is_dir()):
        if not photo.name.endswith(OVERLAY_SUFFIX):
            photos[_absolute(photo).parent].append(ImageSource.from_path(photo))
    if not photos:
        raise NotFoundError(f"There are no photos in {', '.join(map(str, paths))}.")
    root = os.path.commonpath([folder.parent for folder in photos])
    return FoundSlides(
        {readable(folder.relative_to(root)): files for folder, files in photos.items()},
        is_one_slide=len(photos) == 1 and (bool(named) or _absolute(paths[0]) in photos),
    )


def _absolute(path: Path) -> Path:
    """Make a path absolute without following links, so that a slide is named after the folder that the user sees."""
    return Path(os.path.normpath(path.absolute()))
