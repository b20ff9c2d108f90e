"""Fitting a few-shot classifier to some of a gallery's items: the support set."""

from itertools import compress

import numpy as np

from curvelens.serving.galleries.classes import estimators
from curvelens.serving.galleries.classes.estimators import Examples, Hyperparameters, Points, Prototypes, Scores
from curvelens.serving.galleries.classes.rejection import OpenSetRejector
from curvelens.serving.galleries.fields import label_key
from curvelens.serving.galleries.index.snapshot import Snapshot
from curvelens.serving.galleries.options import NONE_OF_THESE, GallerySettings
from curvelens.serving.galleries.storage.rows import Keys


class FewShotClassifier:
    """An estimator and an open-set rejector, fitted to items. A class that has photos ignores its attributes."""

    def __init__(self, snapshot: Snapshot, keys: Keys, chosen: Hyperparameters | None = None) -> None:
        items, points = snapshot.items(keys), snapshot.kernel.restore(snapshot.vectors(keys))
        counter = np.array([label_key(item.label or "") == NONE_OF_THESE for item in items])
        photographed = {item.label for item in items if item.source != "attributes"}
        support = ~counter & [item.source != "attributes" or item.label not in photographed for item in items]
        self.items = list(compress(items, support))
        labels, classes = np.unique(np.array([item.label for item in self.items], object), return_inverse=True)
        self.labels: list[str] = labels.tolist()
        self.examples = Examples(snapshot.kernel, points[support], classes, snapshot.model.manifest.detail_from)
        self.rejector = OpenSetRejector(self.examples, points[counter])
        self.nbytes = 4 * points.nbytes + 8 * len(keys) ** 2  # An estimate: copies of the points, and a Gram matrix.
        self._biases = None
        if (attributes := snapshot.model.manifest.attributes) and not photographed.issuperset(self.labels):
            seen = set(map(label_key, attributes.seen))
            described = [attributes.seen_bias * (label_key(label) in seen) for label in self.labels]
            self._biases = np.where([label in photographed for label in self.labels], attributes.photo_bias, described)
            chosen = Hyperparameters("prototypes")
        self.chosen = chosen or estimators.choose(self.examples, GallerySettings(**snapshot.gallery.settings).method)
        self.estimator = estimators.fit(self.examples, self.chosen)

    def scores(self, points: Points) -> Scores:
        """Score each point for each label. Beside classes known by attributes, logits get the model's biases."""
        if self._biases is not None and isinstance(self.estimator, Prototypes):
            return np.asarray(np.exp((self.estimator.logits(points) + self._biases).clip(max=50)))
        return self.estimator.scores(points)
