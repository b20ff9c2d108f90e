"""Stain normalisation: a field's own background and red cells set the colours in which its cells are judged."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from curvelens.models.images.decode import Pixels
from curvelens.serving.malaria.fields.heatmaps import Circles

DIAMETER = 56
"""The width of a field's median red cell, in pixels, as the classifiers see it."""
CROP_SIDE = 84
"""Half as wide again as that cell, since P. vivax enlarges its host by up to that much."""

BLACK_LEVEL = 4  # Added to every level, so that black has a finite optical density.
WHITE = 235  # The background's level afterwards, which leaves room for what is brighter.
CELL_DENSITY = 0.45
BALANCE = 0.5
"""How far the cells are made grey, from 0 (their hue stays) to 1. Chosen on labs left out of training."""

_LEAST_DENSITY = 0.08  # Below this, the gain would mostly amplify noise.
_SAMPLED_PIXELS = 20_000
_RIM = 0.32 * np.array([(np.cos(turn), np.sin(turn)) for turn in np.linspace(0, 2 * np.pi, 8, endpoint=False)])
"""Points on a cell outside its central pallor, in diameters."""


@dataclass(frozen=True)
class Stain:
    """A field's background, as RGB levels, and the optical density of its median red cell in each channel."""

    background: NDArray[np.float32]
    cell: NDArray[np.float32]

    @classmethod
    def of(cls, pixels: Pixels, red_cells: Circles) -> Stain:
        height, width = pixels.shape[:2]
        step = max(1, int((height * width / _SAMPLED_PIXELS) ** 0.5))
        sample = pixels[::step, ::step].reshape(-1, 3).astype(np.float32)
        brightness = sample.sum(axis=1)
        lit = brightness[brightness >= 0.15 * brightness.max()]  # An eyepiece's black surround is no part of it.
        low, high = np.percentile(lit, (80, 97))
        background = np.median(sample[(brightness >= low) & (brightness <= high)], axis=0)
        points = (red_cells[:, None, :2] + red_cells[:, None, 2:] * _RIM).reshape(-1, 2)
        x, y = points.clip(0, (width - 1, height - 1)).astype(int).T
        cell = np.median(pixels[y, x], axis=0) if len(points) else np.percentile(sample, 25, axis=0)
        density = np.log((background + BLACK_LEVEL) / (cell + BLACK_LEVEL)).clip(_LEAST_DENSITY)
        return cls(background, density.astype(np.float32))

    def normalised(self, pixels: Pixels) -> Pixels:
        """Scale each channel's optical density, so that every lab's background and red cells look alike."""
        density = np.log((self.background + BLACK_LEVEL) / (np.arange(256)[:, None] + BLACK_LEVEL))
        gain = CELL_DENSITY / (self.cell**BALANCE * self.cell.mean() ** (1 - BALANCE))
        table = (WHITE * np.exp(-gain * density)).round().clip(0, 255).astype(np.uint8)
        return np.asarray(cv2.LUT(pixels, table[None]), np.uint8)


def cut_crops(pixels: Pixels, centres: NDArray[np.float32]) -> Pixels:
    """Cut the square around each centre. What lies outside the photo is black."""
    reach = CROP_SIDE // 2
    framed = cv2.copyMakeBorder(pixels, reach, reach, reach, reach, cv2.BORDER_CONSTANT)
    corners = centres.round().astype(int).clip(0, pixels.shape[1::-1]).tolist()
    return np.stack([framed[top : top + CROP_SIDE, left : left + CROP_SIDE] for left, top in corners]).astype(np.uint8)
