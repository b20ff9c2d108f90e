"""Everything that the cell model and the cell finder learn from."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from curvelens.models.errors import DataError
from curvelens.models.images.sources import find_images
from curvelens.training.data.cache import Cache
from curvelens.training.data.disk_array import DiskArray
from curvelens.training.tasks.classify.data import LabelledData, LabelledImages
from curvelens.training.tasks.malaria.data.cutouts import Cutouts
from curvelens.training.tasks.malaria.data.fields import Field, load_labs, load_thick_films
from curvelens.training.tasks.malaria.data.marks import NO_MARKS
from curvelens.training.tasks.malaria.data.mosaic import mosaics
from curvelens.training.tasks.malaria.data.outsiders import PHOTO_SIZE, outsider
from curvelens.training.tasks.malaria.settings import SmearData

LABELS = ("parasitized", "uninfected")


@dataclass(frozen=True)
class Sources:
    cutouts: Cutouts
    mosaics: list[Field]
    labs: list[list[Field]]
    other_photos: DiskArray
    thick_films: list[Field]

    @property
    def field_count(self) -> int:
        return len(self.mosaics) + sum(map(len, self.labs))

    @cached_property
    def not_blood(self) -> list[Field]:
        """Photos of other things and drawn patterns, two for each field."""
        rng = np.random.default_rng(0)
        return [Field(outsider(self.other_photos, 200, rng), NO_MARKS) for _ in range(2 * self.field_count)]


def load_sources(
    settings: SmearData, classes: LabelledData, root: Path, cache: Cache, seed: int
) -> tuple[Sources, Sources]:
    """For training, and for validation."""
    if tuple(name.lower() for name in classes.names) != LABELS:
        raise DataError(f"The cells must be in the folders {' and '.join(LABELS)}, not {', '.join(classes.names)}.")
    photos = cache.pixels(list(find_images([root / settings.other])), PHOTO_SIZE)
    if len(photos) < 10:
        raise DataError(f"{root / settings.other} must hold at least 10 photos of things other than blood.")
    held_out = len(photos) // 10  # The last by name, so whole kinds of thing where they are in folders.

    def part(name: str, images: LabelledImages, other_photos: DiskArray) -> Sources:
        cutouts = Cutouts.measure(images)
        rng = np.random.default_rng([seed, len(images)])
        thick_films = load_thick_films(root / settings.thick / name)
        return Sources(cutouts, mosaics(cutouts, rng), load_labs(settings, root, name), other_photos, thick_films)

    return part("train", classes.train, photos.subset(slice(-held_out))), part(
        "val", classes.val, photos.subset(slice(-held_out, None))
    )
