"""What some of a gallery's items teach: a machine, a bar for each class, and counter-examples."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from curvelens.serving.galleries.classes import estimators
from curvelens.serving.galleries.classes.estimators import Examples, Hyperparameters, Points, Prototypes, Scores
from curvelens.serving.galleries.classes.rejection import OpenSetRejector
from curvelens.serving.galleries.fields import label_key
from curvelens.serving.galleries.index.columns import Mask, Positions
from curvelens.serving.galleries.options import NONE_OF_THESE, GallerySettings
from curvelens.serving.galleries.registry import View
from curvelens.serving.galleries.results import Item
from curvelens.serving.galleries.storage.rows import read_items


class Lesson:
    """A class that has photos is taught by them alone, and no longer by its attributes."""

    def __init__(self, view: View, positions: Positions, choice: Hyperparameters | None = None) -> None:
        items = read_items(view.session, view.gallery, view.cache.keys[positions].tolist())
        points = view.model.kernel.restore(view.cache.vectors(view.session, positions))
        counter = np.array([label_key(item.label or "") == NONE_OF_THESE for item in items])
        photographed = {item.label for item in items if item.source != "attributes"}
        teaching = ~counter & [item.source != "attributes" or item.label not in photographed for item in items]
        self.items: Sequence[Item] = [item for item, teaches in zip(items, teaching, strict=True) if teaches]
        labels, classes = np.unique(np.array([item.label for item in self.items], object), return_inverse=True)
        self.labels: list[str] = labels.tolist()
        self.examples = Examples(view.model.kernel, points[teaching], classes, view.model.manifest.detail_from)
        self._counter_examples = points[counter]
        self._biases = None
        if (attributes := view.model.manifest.attributes) and not photographed.issuperset(self.labels):
            seen = set(map(label_key, attributes.seen))
            described = [attributes.seen_bias * (label_key(label) in seen) for label in self.labels]
            self._biases = np.where([label in photographed for label in self.labels], attributes.photo_bias, described)
            choice = Hyperparameters("prototypes")
        self.choice = choice or estimators.choose(self.examples, GallerySettings(**view.gallery.settings).method)

    @cached_property
    def machine(self) -> estimators.Estimator:
        return estimators.fit(self.examples, self.choice)

    @cached_property
    def rejector(self) -> OpenSetRejector:
        return OpenSetRejector(self.examples, self._counter_examples)

    def scores(self, points: Points) -> Scores:
        if self._biases is not None and isinstance(self.machine, Prototypes):
            return np.asarray(np.exp((self.machine.logits(points) + self._biases).clip(max=50)))
        return self.machine.scores(points)

    def is_known(self, points: Points, strictness: float) -> Mask:
        return self.rejector.accepts(points, strictness)
