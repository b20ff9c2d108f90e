"""Drawing parasites, platelets and debris as stamps, which are small patches of optical density.

Densities add (the Beer–Lambert law), so a stamp looks right on a cell of any stain.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from curvelens.models.images.decode import Pixels
from curvelens.serving.malaria.synthetic.sampling import log_uniform

Stamp = NDArray[np.float32]

SIDE = 32
"""Stamps are drawn for a cell about 50 pixels wide."""

_Y, _X = np.mgrid[:SIDE, :SIDE].astype(np.float32) - (SIDE - 1) / 2
_FADE = np.clip((SIDE / 2 - np.hypot(_X, _Y)) / 4, 0, 1)[..., None]

# Relative density in red, green and blue. Chromatin is a purer magenta than the deposit that mimics it.
_CHROMATIN = ((0.18, 1.0, 0.12), (0.4, 1.0, 0.35))
_CYTOPLASM = ((1.0, 0.8, 0.15), (0.7, 1.0, 0.3), (0.45, 1.0, 0.45))
_HAEMOGLOBIN = ((0.5, 1.0, 0.6),)
_PIGMENT = ((0.7, 0.9, 1.1),)
_DEPOSIT = ((0.33, 1.0, 0.3), (0.42, 1.0, 0.42), (0.55, 1.0, 0.3), (0.8, 1.0, 0.4), (0.35, 1.0, 0.65))
_PLATELET = ((0.35, 1.0, 0.3), (0.7, 1.0, 0.2), (0.95, 1.0, 0.1))
_DIRT = ((1.0, 1.0, 1.0), (0.9, 1.0, 0.8), (0.6, 0.9, 1.1), (1.0, 0.9, 0.55), (0.75, 1.0, 0.7))


def press(image: Pixels, stamp: Stamp, x: float, y: float) -> None:
    """Darken the image in place, with the stamp's middle at (x, y)."""
    left, top = round(x - stamp.shape[1] / 2), round(y - stamp.shape[0] / 2)
    stamp = stamp[max(-top, 0) :, max(-left, 0) :]
    region = image[max(top, 0) :, max(left, 0) :][: stamp.shape[0], : stamp.shape[1]]
    region[:] = (region * np.exp(-stamp[: region.shape[0], : region.shape[1]])).clip(0, 255)


def vary(stamp: Stamp, rng: Generator) -> Stamp:
    """Return the stamp with a random rotation, scale and stain colour."""
    matrix = cv2.getRotationMatrix2D(((SIDE - 1) / 2,) * 2, rng.uniform(0, 360), log_uniform(rng, 0.65, 1.05))
    tint = log_uniform(rng, 0.75, 1.15) * np.exp(rng.normal(0, 0.12, 3))
    return np.asarray(cv2.warpAffine(stamp, matrix, (SIDE, SIDE)) * tint, np.float32)


def lift(density: Stamp) -> Stamp:
    """Cut the darkest mark out of a real cell's optical density as a stamp, without the cell's own shading."""
    green = cv2.GaussianBlur(density[..., 1], (0, 0), 1)
    _, darkest, _, (x, y) = cv2.minMaxLoc(green)
    window = cv2.dilate((green > 0.2 * darkest).astype(np.float32), np.ones((5, 5), np.uint8))
    marked = density * cv2.GaussianBlur(window, (0, 0), 1.5)[..., None]
    padded = np.pad(marked, ((SIDE // 2,) * 2, (SIDE // 2,) * 2, (0, 0)))
    return np.asarray(padded[y : y + SIDE, x : x + SIDE] * _FADE, np.float32)


def ring(rng: Generator) -> Stamp:
    """Draw a ring form: one or two dots of chromatin on a loop of cytoplasm around a pale vacuole."""
    radius, turn = rng.uniform(4, 9), rng.uniform(0, 2 * np.pi)
    angle = np.arctan2(_Y, _X) - turn
    wobble = 1 + rng.uniform(0, 0.25) * np.cos(2 * angle + rng.uniform(0, 6)) + rng.uniform(0, 0.1) * np.cos(3 * angle)
    beyond = np.hypot(_X, _Y) - radius * wobble
    thickness = rng.uniform(0.7, 1.2) * (1.3 - rng.uniform(0.2, 0.9) * np.cos(angle))
    loop = np.exp(-0.5 * (beyond / thickness) ** 2) * (0.75 + 0.3 * _grain(rng, 1.5)).clip(0)
    stamp = _tinted(loop * rng.uniform(0.25, 0.7), _CYTOPLASM, rng)
    stamp -= _tinted((-beyond / 2).clip(0, 1) * rng.uniform(0, 0.25), _HAEMOGLOBIN, rng)
    for offset in (0, rng.uniform(0.6, 1.6))[: 1 + (rng.random() < 0.25)]:
        reach = radius * wobble.mean() * rng.uniform(0.7, 1.1)
        dot = _blob(reach * np.cos(turn + offset), reach * np.sin(turn + offset), rng.uniform(1.4, 2.6))
        stamp += _tinted(dot * rng.uniform(0.5, 1.4), _CHROMATIN, rng)
    return np.asarray(stamp * _FADE, np.float32)


def grown_parasite(rng: Generator) -> Stamp:
    """Draw a trophozoite, schizont or gametocyte: ragged cytoplasm with chromatin and grains of brown pigment."""
    radius = rng.uniform(8.5, 15)
    outline = 1 - np.hypot(_X * rng.uniform(1, 1.6), _Y) / radius + rng.uniform(0.05, 0.35) * _grain(rng, 2)
    body = (3 * outline).clip(0, 1) * (1 + 0.3 * _grain(rng, 1)).clip(0)
    stamp = _tinted(body * rng.uniform(0.25, 0.8), _CYTOPLASM, rng)
    nuclei = 1 if rng.random() < 0.7 else rng.integers(4, 14)
    chromatin = np.max(
        [_blob(x, y, rng.uniform(1.3, 2.6)) for x, y in rng.normal(0, radius / 2.6, (nuclei, 2))], axis=0
    )
    stamp += _tinted(chromatin * rng.uniform(0.3, 1), _CHROMATIN, rng)
    stamp += _tinted((_grain(rng, 0.6) - 1).clip(0) * body * rng.uniform(0, 0.5), _PIGMENT, rng)
    side = round(SIDE * rng.uniform(1.1, 1.6))
    return np.asarray(cv2.resize(np.rot90(stamp * _FADE, int(rng.integers(4))), (side, side)), np.float32)


def platelet(rng: Generator) -> Stamp:
    """Draw a platelet: a grainy purple body a quarter of a cell wide, often in a pale halo where it dents a cell."""
    radius = rng.uniform(4, 8.5)
    distance = np.hypot(_X * rng.uniform(0.75, 1.25), _Y) / radius + 0.12 * _grain(rng, 2)
    body = ((1 - distance) / rng.uniform(0.25, 0.8)).clip(0, 1) * (1 + rng.uniform(0.05, 0.35) * _grain(rng, 0.9))
    halo = np.exp(-(((distance - 1.15) / 0.25) ** 2)) * rng.uniform(0, 0.25)
    stamp = _tinted(body * log_uniform(rng, 0.4, 1.8), _PLATELET, rng)
    return np.asarray((stamp - _tinted(halo, _HAEMOGLOBIN, rng)) * _FADE, np.float32)


def deposit(rng: Generator) -> Stamp:
    """Draw a speck, a rod or a few grains of stain. It has nearly chromatin's colour, but no cytoplasm."""
    shape = np.zeros((SIDE, SIDE), np.float32)
    for start in rng.normal(0, 3.5, (rng.choice([1, 1, 2, 3]), 2)):
        heading = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.3, rng.choice([1, 2, 3, 4, 6, 9])).cumsum()
        path = start + np.column_stack([np.cos(heading), np.sin(heading)]).cumsum(axis=0)
        radius = rng.uniform(1, 2.3 if len(path) < 4 else 1.8)
        shape = np.maximum(shape, np.max([_blob(x, y, radius) for x, y in path], axis=0) * rng.uniform(0.6, 1))
    soft = cv2.GaussianBlur(shape, (0, 0), rng.uniform(0.4, 1.1))
    halo = cv2.GaussianBlur(shape, (0, 0), 2.2) * max(0, rng.uniform(-0.5, 0.7))  # From a phone's sharpening.
    return _tinted((soft - halo) / soft.max(initial=0.1) * _FADE[..., 0] * rng.uniform(0.25, 0.95), _DEPOSIT, rng)


def debris(rng: Generator) -> Stamp:
    """Draw dirt: specks, a scatter of grains, a streak, dust out of focus, or a refractile bubble."""
    kind = rng.integers(6)
    shape = np.zeros((SIDE, SIDE), np.float32)
    if kind <= 1:
        steps = rng.normal(0, 1.1, (rng.integers(1, 5), 2)).cumsum(axis=0)
        shape = np.max([_blob(x, y, rng.uniform(0.7, 1.9)) for x, y in steps], axis=0)
    elif kind == 2:
        for x, y in rng.normal(0, rng.uniform(2, 7), (rng.integers(2, 9), 2)):
            shape += _blob(x, y, rng.uniform(0.6, 1.3)) * rng.uniform(0.3, 1)
    elif kind == 3:
        path = SIDE / 2 + (rng.normal(0, 1.6, 2) + rng.normal(0, 0.9, (rng.integers(2, 7), 2))).cumsum(axis=0)
        cv2.polylines(shape, [path.astype(np.int32)], False, 1.0, int(rng.integers(1, 3)))
        shape = np.asarray(cv2.GaussianBlur(shape, (0, 0), 0.7) * (1 + 0.3 * _grain(rng, 1)), np.float32)
    elif kind == 4:
        shape = 0.5 * np.exp(-(_X**2 + _Y**2) / (2 * rng.uniform(2, 5) ** 2))
    else:
        radius = rng.uniform(1.5, 5)
        x, y = rng.normal(0, 0.4, 2)
        shape = 0.7 * _blob(0, 0, radius + 1.3) - _blob(x, y, radius)
    if rng.random() < 0.3:  # Grit bends light, and so has a bright edge.
        shape = shape - 0.6 * cv2.GaussianBlur(shape, (0, 0), 2)
    return _tinted(shape * log_uniform(rng, 0.15, 1.2), _DIRT, rng)


def white_cell(rng: Generator) -> Stamp:
    """Draw a leukocyte: one to four dark lobes in pale, grainy cytoplasm."""
    body = _blob(0, 0, rng.uniform(11, 14))
    lobes = int(rng.integers(1, 5))
    centres = rng.normal(0, 1.2 * lobes, (lobes, 2))
    nucleus = np.max([_blob(x, y, 2 + 9 / lobes**0.8) for x, y in centres], axis=0) * body
    shape = body * rng.uniform(0.1, 0.5) + nucleus * rng.uniform(0.9, 2.2)
    stamp = _tinted(shape * (1 + 0.12 * _grain(rng, 0.6)), _PLATELET, rng)
    return np.asarray(cv2.resize(stamp, (3 * SIDE, 3 * SIDE)), np.float32)


def _blob(x: float, y: float, radius: float) -> Stamp:
    return np.asarray((0.5 + (radius - np.hypot(_X - x, _Y - y)) / 1.5).clip(0, 1), np.float32)


def _grain(rng: Generator, coarseness: float) -> Stamp:
    noise = cv2.GaussianBlur(rng.standard_normal((SIDE, SIDE), np.float32), (0, 0), coarseness)
    return np.asarray(noise * 3.5 * coarseness, np.float32)  # Restores a standard deviation near 1.


def _tinted(shape: NDArray[np.floating], colours: Sequence[tuple[float, ...]], rng: Generator) -> Stamp:
    colour = colours[int(rng.integers(len(colours)))]
    return np.asarray(shape[..., None] * (colour * np.exp(rng.normal(0, 0.1, 3))), np.float32)
