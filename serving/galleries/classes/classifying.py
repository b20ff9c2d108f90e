"""Classifying by a gallery's labels.

A small gallery has one few-shot classifier. In a large one, a classifier is fitted for each photo to its nearest
examples. So the cost does not grow with the gallery, and there is nothing to train after a write.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from curvelens.models.images.sources import ImageSource
from curvelens.serving.galleries.answers import given_vectors, in_place, readable_ones
from curvelens.serving.galleries.classes.review import review
from curvelens.serving.galleries.classes.support import FewShotClassifier
from curvelens.serving.galleries.index.filters import LABELLED, parse
from curvelens.serving.galleries.index.snapshot import Snapshot
from curvelens.serving.galleries.matching.calibration import calibrated
from curvelens.serving.galleries.options import NONE_OF_THESE, ClassifyOptions, GallerySettings, VectorsToClassify
from curvelens.serving.galleries.registry import GalleryRegistry
from curvelens.serving.galleries.results import Candidate, Labelling, Labellings, Review
from curvelens.serving.galleries.storage.rows import Keys, Vectors

# These are judgements, which bound the cost: ridge regression is cubic in the number of examples.
_MOST_EXAMPLES = 1_000
_SAMPLED_PER_CLASS, _FEWEST_SAMPLED_CLASSES = 20, 25
_NEIGHBOURS, _MOST_COUNTER_EXAMPLES = 250, 10

_EXAMPLES, _COUNTER_EXAMPLES = parse({"label": {"$nin": [None, NONE_OF_THESE]}}), parse({"label": NONE_OF_THESE})


@dataclass(frozen=True)
class Classes:
    _registry: GalleryRegistry

    def classify(self, name: str, images: Sequence[ImageSource], options: ClassifyOptions) -> Labellings:
        with self._registry.snapshot_with(name, images) as (snapshot, embedded):
            answer = _classify(snapshot, *readable_ones(images, embedded), options)
        return Labellings(method=answer.method, results=in_place(answer.results, images, embedded))

    def classify_vectors(self, name: str, query: VectorsToClassify) -> Labellings:
        with self._registry.snapshot(name) as snapshot:
            return _classify(snapshot, *given_vectors(snapshot, query.vectors), query)

    def review(self, name: str) -> Review:
        with self._registry.snapshot(name) as snapshot:
            shared = snapshot.derived(_shared_classifier)
        return review(shared) if shared else Review(method="prototypes", reviewed=0, classes=[], doubts=[])


def _classify(snapshot: Snapshot, names: list[str], vectors: Vectors, options: ClassifyOptions) -> Labellings:
    if not (shared := snapshot.derived(_shared_classifier)) or not names:
        unknown = [Labelling(name=name, label=None, candidates=[], nearest=[]) for name in names]
        return Labellings(method="prototypes", results=[*unknown])
    strictness, is_large = options.strictness, len(snapshot.keys(LABELLED)) > _MOST_EXAMPLES
    if strictness is None:
        strictness = GallerySettings(**snapshot.gallery.settings).strictness
    searches = snapshot.search(vectors, _NEIGHBOURS if is_large else max(1, options.nearest), _EXAMPLES)
    against = snapshot.search(vectors, _MOST_COUNTER_EXAMPLES if is_large else 0, _COUNTER_EXAMPLES)
    # To a model of people, every stranger is a look-alike. So it names only those whom a search would match.
    needs_match = strictness and snapshot.model.manifest.strangers
    least_score = (needs_match and calibrated(snapshot).calibration.threshold) or -np.inf
    answer, points = Labellings(method=shared.chosen.method, results=[]), snapshot.kernel.restore(vectors)
    for name, point, near, counter in zip(names, points[:, None], searches, against, strict=True):
        support = np.concatenate([near.keys, counter.keys])
        classifier = FewShotClassifier(snapshot, support, shared.chosen) if is_large else shared
        scores = classifier.scores(point)[0]
        best = np.argsort(-scores, kind="stable")[: options.candidates]
        candidates = [Candidate(label=classifier.labels[each], score=scores[each]) for each in best]
        accepted = classifier.rejector.accepts(point, strictness)[0] and near.scores[0] >= least_score
        label, nearest = candidates[0].label if accepted else None, snapshot.items(near.keys[: options.nearest])
        answer.results.append(Labelling(name=name, label=label, candidates=candidates, nearest=nearest))
    return answer


def _shared_classifier(snapshot: Snapshot, _: FewShotClassifier | None) -> FewShotClassifier | None:
    """Fit to all of a small gallery. In a large one, fit to a sample, which only chooses the hyperparameters."""
    if not len(examples := snapshot.keys(_EXAMPLES)):
        return None
    labelled = snapshot.keys(LABELLED)
    return FewShotClassifier(snapshot, labelled if len(labelled) <= _MOST_EXAMPLES else _latest(snapshot, examples))


def _latest(snapshot: Snapshot, examples: Keys) -> Keys:
    """Sample the newest examples of the classes that were added to last, since the user is working on those."""
    labels = snapshot.labels(newest_first := examples[::-1])
    found, firsts = np.unique(labels, return_index=True)
    each = max(_SAMPLED_PER_CLASS, _MOST_EXAMPLES // 2 // min(len(found), _FEWEST_SAMPLED_CLASSES))
    sample: list[int] = []
    for label in found[np.argsort(firsts)]:
        if len(sample) >= _MOST_EXAMPLES // 2:
            break
        sample += newest_first[labels == label][:each].tolist()
    return np.sort(sample)
