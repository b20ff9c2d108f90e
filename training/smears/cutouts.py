"""What can be taken from cells that were cut out on black."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from curvelens.models.drawing import stamps
from curvelens.models.images.decode import Pixels
from curvelens.training.data.labelled import LabelledImages

PARASITIZED, UNINFECTED, OTHER = 0, 1, 2
"""The cell model's classes. The first two follow the class folders' alphabetical order."""

_VISIBLE = 0.3
_BOLD = 0.55
_BLEMISH = 0.14


@dataclass(frozen=True)
class Cutouts:
    images: LabelledImages
    contrast: NDArray[np.float32]

    @classmethod
    def measure(cls, images: LabelledImages) -> "Cutouts":
        darkest = [cv2.blur(_marks(image)[..., 1], (2, 2)).max() for image in images.pixels]
        return cls(images, np.array(darkest, np.float32))

    @property
    def infected(self) -> NDArray[np.bool_]:
        return np.asarray(self.images.labels == PARASITIZED)

    @property
    def believable(self) -> NDArray[np.intp]:
        """All but the cells that are labelled parasitized and show nothing, having lost the parasite to the cut."""
        return np.flatnonzero(~self.infected | (self.contrast > _VISIBLE))

    def parasites(self) -> list[stamps.Stamp]:
        return self._lifted(self.infected & (self.contrast > _BOLD))

    def blemishes(self) -> list[stamps.Stamp]:
        """Marks on healthy cells. A bold one is trusted only from a donor who has no infected cell at all."""
        from_donor = ~np.isin(self.images.groups, self.images.groups[self.infected])
        return self._lifted(~self.infected & (self.contrast > _BLEMISH) & (from_donor | (self.contrast < _BOLD)))

    def _lifted(self, chosen: NDArray[np.bool_]) -> list[stamps.Stamp]:
        return [stamps.lift(_marks(self.images.pixels[place])) for place in np.flatnonzero(chosen)]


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
