"""A leave-one-out review of the examples, which finds weak classes, near-duplicates and likely wrong labels."""

from collections import Counter

import numpy as np

from curvelens.models.geometry.arrays import squared_distances
from curvelens.serving.galleries.classes.support import FewShotClassifier
from curvelens.serving.galleries.results import ClassReview, Doubt, Review

_FEWEST, _PLENTY, _GOOD_ACCURACY = 3, 20, 0.8  # Judgements of when a class needs more photos.
_TWIN_SHARE = 0.04  # Two examples within this share of the median squared distance are near-duplicates. A judgement.


def review(classifier: FewShotClassifier) -> Review:
    examples, labels, items = classifier.examples, classifier.labels, classifier.items
    own, sizes = examples.classes, examples.sizes
    predicted = np.where(sizes[own] > 1, classifier.estimator.leave_one_out().argmax(axis=1), own)
    classes = []
    for place, label in enumerate(labels):
        answers = Counter(predicted[own == place].tolist())
        size, right = int(sizes[place]), answers.pop(place, 0)
        accuracy = right / size if size > 1 else None
        photographed = items[int(np.argmax(own == place))].source != "attributes"
        classes.append(
            ClassReview(
                label=label,
                examples=size,
                accuracy=accuracy,
                confused_with={labels[other]: count for other, count in answers.most_common()},
                needs_more=photographed and (size < _FEWEST or (size < _PLENTY and (accuracy or 0) < _GOOD_ACCURACY)),
            )
        )

    distances = squared_distances(examples.points, examples.points)
    earlier = np.where(np.tri(len(own), k=-1, dtype=bool), distances, np.inf)
    near_enough = _TWIN_SHARE * np.median(distances[np.triu_indices(len(own), 1)]) if len(own) > 1 else 0
    doubts = [
        Doubt(
            id=item.id,
            label=labels[own[row]],
            twin=items[earlier[row].argmin()].id if earlier[row].min() <= near_enough + 1e-5 else None,
            looks_like=labels[predicted[row]] if predicted[row] != own[row] else None,
        )
        for row, item in enumerate(items)
    ]
    doubts = [doubt for doubt in doubts if doubt.twin or doubt.looks_like]
    return Review(method=classifier.chosen.method, reviewed=len(items), classes=classes, doubts=doubts)
