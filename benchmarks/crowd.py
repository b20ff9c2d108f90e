"""Generates any number of synthetic people, whose vectors have the covariance of real crops' vectors."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from curvelens.models.images.sources import ImageSource
from curvelens.serving.galleries.storage.rows import Vectors
from curvelens.serving.service import Service
from curvelens.training.tasks.reid.data import NOBODY, read_crops

_MOST_CROPS = 8_000


@dataclass(frozen=True)
class Crowd:
    """Draws people from a normal with the between-person covariance. A crop adds within-person noise."""

    mean: Vectors
    between: Vectors
    within: Vectors
    lengths: Vectors

    @classmethod
    def like(cls, service: Service, folder: Path) -> Crowd:
        crops = [crop for crop in read_crops(folder) if crop.person != NOBODY][:_MOST_CROPS]
        images = [ImageSource.from_path(crop.path) for crop in crops]
        vectors = np.array(service.vectors(service.model("reid"), images))
        people, person_of = np.unique([crop.person for crop in crops], return_inverse=True)
        centres = np.stack([vectors[person_of == person].mean(axis=0) for person in range(len(people))])
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return cls(centres.mean(axis=0), _root(centres), _root(vectors - centres[person_of]), lengths)

    def people(self, count: int, rng: np.random.Generator) -> Vectors:
        return self.mean + rng.standard_normal((count, len(self.mean)), np.float32) @ self.between

    def crops(self, people: Vectors, rng: np.random.Generator) -> Vectors:
        points = people + rng.standard_normal(people.shape, np.float32) @ self.within
        return points / np.linalg.norm(points, axis=1, keepdims=True) * rng.choice(self.lengths, len(points))


def _root(points: Vectors) -> Vectors:
    spreads, axes = np.linalg.eigh(np.cov(points, rowvar=False))
    return (axes * np.sqrt(spreads.clip(0))).T.astype(np.float32)
