"""A field is drawn with its cells ringed, and single cells are cropped and enlarged."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from curvelens.serving.malaria.fields.close_ups import cut_cell
from curvelens.serving.malaria.results import Cell, FieldReading

# From the Okabe-Ito palette. The rings also differ in weight, for print in grey.
_INFECTED, _NEAR_MISS, _COUNTED = (213, 60, 0), (0, 90, 178), (0, 158, 115)
_ELSEWHERE = (90, 90, 90)
_KEPT_DIAMETER = 96  # The least width of a cell in a reduced photo, in pixels. A judgement.
_CLOSE_UP_SIDE = 192
_CLOSE_UP_CONTEXT = 1.25  # A close-up is this much wider than the model's crop.


@dataclass(frozen=True)
class FieldPhoto:
    reading: FieldReading
    image: Image.Image
    """The photo, with its EXIF orientation applied. It may be smaller than the reading says."""

    @property
    def _scale(self) -> float:
        return self.image.width / self.reading.width

    def reduced(self) -> Image.Image:
        """Shrink the photo for storage, by the largest whole factor that leaves enough detail to judge a cell."""
        diameter = self._scale * np.median([cell.diameter for cell in self.reading.cells])
        return self.image.reduce(max(1, int(diameter / _KEPT_DIAMETER)))

    def close_up(self, cell: Cell) -> Image.Image:
        return self.crop(cell, _CLOSE_UP_SIDE, _CLOSE_UP_CONTEXT)

    def crop(self, cell: Cell, size: int, context: float = 1) -> Image.Image:
        x, y, diameter = self._scale * np.array([cell.x, cell.y, cell.diameter])
        return cut_cell(self.image, x, y, context * diameter, size)

    def overlay(self, near_miss_threshold: float, *, longer_side: int = 1400) -> Image.Image:
        """Crop the photo to its cells and ring them. Infected cells, near misses and decided cells are numbered."""
        circles = self._scale * np.array([(cell.x, cell.y, cell.diameter) for cell in self.reading.cells])
        margin = 1.5 * np.median(circles[:, 2])
        start = (circles[:, :2].min(axis=0) - margin).clip(0)
        end = np.minimum(circles[:, :2].max(axis=0) + margin, self.image.size)
        zoom = longer_side / (end - start).max()
        width, height = np.ceil((end - start) * zoom).astype(int).tolist()
        box = (start[0], start[1], end[0], end[1])
        canvas = np.array(self.image.resize((width, height), Image.Resampling.BILINEAR, box))
        rings = (zoom * np.column_stack([circles[:, :2] - start, 0.56 * circles[:, 2]])).round().astype(int).tolist()

        numbered = []
        for number, (cell, (x, y, radius)) in enumerate(zip(self.reading.cells, rings, strict=True), 1):
            if cell.decision == "not_a_cell":
                cv2.drawMarker(canvas, (x, y), _NEAR_MISS, cv2.MARKER_TILTED_CROSS, radius, 2, cv2.LINE_AA)
            elif cell.infected or cell.decision or cell.probability >= near_miss_threshold:
                numbered.append((str(number), x, y, radius, *((_INFECTED, 6) if cell.infected else (_NEAR_MISS, 3))))
            elif cell.counted:
                cv2.circle(canvas, (x, y), radius, _COUNTED, 2, cv2.LINE_AA)
            if not cell.counted:  # At the rim, where it hides no parasite.
                cv2.circle(canvas, (x, y + radius), 5, _ELSEWHERE, cv2.FILLED, cv2.LINE_AA)
        for text, x, y, radius, colour, weight in sorted(numbered, key=lambda ring: ring[-1]):  # Heavy ones on top.
            cv2.circle(canvas, (x, y), radius + 2, colour, weight, cv2.LINE_AA)
            (across, up), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.7, 2)
            left, base = x - across // 2, y - radius - 8 if y - radius > up + 12 else y + radius + up + 8
            cv2.rectangle(canvas, (left - 3, base - up - 3), (left + across + 3, base + 4), colour, cv2.FILLED)
            cv2.putText(canvas, text, (left, base), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 2, cv2.LINE_AA)
        return Image.fromarray(canvas)
