"""What can be taken from cells that were cut out on black."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from curvelens.models.images.decode import Pixels
from curvelens.serving.malaria.synthetic import stamps
from curvelens.training.tasks.classify.data import LabelledImages

PARASITIZED, UNINFECTED, OTHER = 0, 1, 2
"""The cell model's classes. The first two follow the class folders' alphabetical order."""

# The optical density of a cell's darkest mark, in green light.
_BLEMISH, _VISIBLE, _BOLD, _CHROMATIN = 0.14, 0.35, 0.55, 0.75
_RING_AREA = 45


@dataclass(frozen=True)
class Cutouts:
    images: LabelledImages
    contrast: NDArray[np.float32]
    marked_area: NDArray[np.float32]

    @classmethod
    def measure(cls, images: LabelledImages) -> Cutouts:
        def contrast_and_area(image: Pixels) -> tuple[float, int]:
            green = _marks(image)[..., 1]
            darkest = float(cv2.blur(green, (2, 2)).max())
            return darkest, int(np.sum(green > max(_BLEMISH, darkest / 4)))

        return cls(images, *np.array(list(map(contrast_and_area, images.inputs)), np.float32).T)

    @property
    def infected(self) -> NDArray[np.bool_]:
        return np.asarray(self.images.labels == PARASITIZED)

    @property
    def believable(self) -> NDArray[np.bool_]:
        """The cells whose label is beyond doubt, as it must be where one false alarm in 300 is too many.

        A parasite must be as dense as chromatin, or as large as a ring: a faint dot could as well be stain.
        A bold mark on a healthy cell is trusted only from a donor who has no infected cell at all.
        """
        parasite = (self.contrast > _CHROMATIN) | ((self.contrast > _VISIBLE) & (self.marked_area >= _RING_AREA))
        from_donor = ~np.isin(self.images.groups, self.images.groups[self.infected])
        return np.where(self.infected, parasite, from_donor | (self.contrast < _BOLD))

    def parasites(self) -> list[stamps.Stamp]:
        return self._lifted(self.believable & self.infected & (self.contrast > _BOLD))

    def blemishes(self) -> list[stamps.Stamp]:
        return self._lifted(self.believable & ~self.infected & (self.contrast > _BLEMISH))

    def _lifted(self, chosen: NDArray[np.bool_]) -> list[stamps.Stamp]:
        return [stamps.lift(_marks(self.images.inputs[place])) for place in np.flatnonzero(chosen)]


def density(cutout: Pixels) -> tuple[stamps.Stamp, NDArray[np.float32]]:
    """Optical density relative to the cell's usual colour, continued smoothly past the cut; and the cut's mask."""
    inside = cv2.erode((cutout.max(axis=2) > 40).astype(np.uint8), np.ones((3, 3), np.uint8)).astype(bool)
    if not inside.any():
        return np.zeros(cutout.shape, np.float32), np.zeros(inside.shape, np.float32)
    logarithm = np.log(cutout + np.float32(8))
    mask = inside.astype(np.float32)
    soft_edge = np.minimum(mask, cv2.blur(mask, (3, 3)))
    return (np.median(logarithm[inside][::7], axis=0) - logarithm) * soft_edge[..., None], mask


def _marks(cutout: Pixels) -> stamps.Stamp:
    relative, mask = density(cutout)
    return np.asarray((relative - cv2.blur(relative, (25, 25))) * mask[..., None], np.float32)
