"""What a detector finds in one image, whether cells or people."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Detections:
    """Boxes and their confidences, a row for each object. Index it like an array: `found[found.confidence > 0.5]`."""

    xyxy: NDArray[np.float32]
    """Left, top, right and bottom, in pixels whose top left corner is (0, 0)."""
    confidence: NDArray[np.float32]
    class_id: NDArray[np.intp]

    @classmethod
    def around(cls, centres: ArrayLike, sizes: ArrayLike, confidence: ArrayLike, class_id: ArrayLike = 0) -> Detections:
        """Build boxes from their centres, and from a width and height or one diameter each."""
        middles = np.reshape(centres, (-1, 2))
        reach = np.reshape(sizes, (len(middles), -1 if len(middles) else 1)) / 2
        xyxy = np.hstack([middles - reach, middles + reach], dtype=np.float32)
        return cls(xyxy, np.asarray(confidence, np.float32), np.full(len(xyxy), class_id, np.intp))

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> Detections:
        return Detections(self.xyxy[rows], self.confidence[rows], self.class_id[rows])

    @property
    def circles(self) -> NDArray[np.float32]:
        """The x, y and diameter of each, for objects that are round."""
        return np.column_stack([self.centres, self.diameters])

    @property
    def centres(self) -> NDArray[np.float32]:
        return (self.xyxy[:, :2] + self.xyxy[:, 2:]) / np.float32(2)

    @property
    def diameters(self) -> NDArray[np.float32]:
        """The mean of each box's width and height."""
        return np.asarray((self.xyxy[:, 2:] - self.xyxy[:, :2]).mean(axis=1), np.float32)

    def mapped(self, scale: ArrayLike, corner: ArrayLike = 0) -> Detections:
        """Move the boxes from a view into the image that it shows: times `scale`, plus the view's `corner`."""
        corners = self.xyxy.reshape(-1, 2, 2) * np.asarray(scale) + np.asarray(corner)
        return Detections(corners.reshape(-1, 4).astype(np.float32), self.confidence, self.class_id)
