"""Classifying by a gallery's labels.

A small gallery teaches one machine. In a large one, each photo gets a machine of its own, taught by the examples that
a search finds nearest. So the cost does not grow with the gallery, and there is nothing to train after a write.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from curvelens.models.images.sources import ImageSource
from curvelens.serving.galleries.answers import in_place, readable_ones
from curvelens.serving.galleries.classes.lesson import Lesson
from curvelens.serving.galleries.classes.review import review
from curvelens.serving.galleries.index.columns import LABEL, Mask, Positions
from curvelens.serving.galleries.options import NONE_OF_THESE, ClassifyOptions, GallerySettings, VectorsToClassify
from curvelens.serving.galleries.registry import GalleryRegistry, View
from curvelens.serving.galleries.results import Candidate, Labelling, Labellings, Review
from curvelens.serving.galleries.storage.rows import Vectors, fitting, read_items

_MOST_EXAMPLES = 1_000
_MOST_SAMPLED_EACH, _FEWEST_SAMPLED_CLASSES = 20, 25
_NEIGHBOURS, _MOST_COUNTER_EXAMPLES = 250, 10


class _Teaching(NamedTuple):
    """`lesson` is of the `whole` gallery, or else of a sample, on which the method is chosen."""

    lesson: Lesson
    whole: bool
    examples: Mask
    counter_examples: Mask


@dataclass(frozen=True)
class Classes:
    _registry: GalleryRegistry

    def classify(self, name: str, images: Sequence[ImageSource], options: ClassifyOptions) -> Labellings:
        with self._registry.view_with(name, images) as (view, embedded):
            answer = _classify(self._registry, view, *readable_ones(images, embedded), options)
        labellings = [each for each in answer.results if isinstance(each, Labelling)]
        return Labellings(method=answer.method, results=in_place(labellings, images, embedded))

    def classify_vectors(self, name: str, query: VectorsToClassify) -> Labellings:
        with self._registry.view(name, queries=len(query.vectors)) as view:
            names = [f"vector {place}" for place in range(1, len(query.vectors) + 1)]
            return _classify(
                self._registry, view, names, fitting(view.gallery, view.model.kernel, query.vectors), query
            )

    def review(self, name: str) -> Review:
        with self._registry.view(name) as view:
            teaching = _teaching(view)
            return (
                review(teaching.lesson) if teaching else Review(method="prototypes", reviewed=0, classes=[], doubts=[])
            )


def _classify(
    registry: GalleryRegistry, view: View, names: list[str], vectors: Vectors, options: ClassifyOptions
) -> Labellings:
    if not (teaching := _teaching(view)) or not names:
        unknown = [Labelling(name=name, label=None, candidates=[], nearest=[]) for name in names]
        return Labellings(method="prototypes", results=[*unknown])
    cache, session, points = view.cache, view.session, view.model.kernel.restore(vectors)
    strictness = (
        GallerySettings(**view.gallery.settings).strictness if options.strictness is None else options.strictness
    )
    count = max(1, options.nearest) if teaching.whole else _NEIGHBOURS
    searches = cache.nearest(session, vectors, count, teaching.examples)
    against = cache.nearest(session, vectors, _MOST_COUNTER_EXAMPLES * (not teaching.whole), teaching.counter_examples)
    # To a model of people, every stranger is a look-alike. So it names only those whom a search would match.
    least_score = (strictness and view.model.manifest.strangers and registry.calibrated(view)[1].threshold) or -np.inf
    answer = Labellings(method=teaching.lesson.choice.method, results=[])
    for name, point, near, counter in zip(names, points[:, None], searches, against, strict=True):
        lesson = teaching.lesson
        if not teaching.whole:
            lesson = Lesson(view, np.concatenate([near.positions, counter.positions]), lesson.choice)
        scores = lesson.scores(point)[0]
        best = np.argsort(-scores, kind="stable")[: options.candidates]
        known = lesson.is_known(point, strictness)[0] and near.scores[0] >= least_score
        answer.results.append(
            Labelling(
                name=name,
                label=lesson.labels[best[0]] if known else None,
                candidates=[Candidate(label=lesson.labels[each], score=scores[each]) for each in best],
                nearest=read_items(session, view.gallery, cache.keys[near.positions[: options.nearest]].tolist()),
            )
        )
    return answer


def _teaching(view: View) -> _Teaching | None:
    if view.slot.taught is None or view.slot.taught[0] != view.gallery.revision:
        view.slot.taught = view.gallery.revision, _teach(view)
    teaching: _Teaching | None = view.slot.taught[1]
    return teaching


def _teach(view: View) -> _Teaching | None:
    labels = view.cache.column(view.session, LABEL)
    labelled = labels.present() & view.cache.alive
    counter = labels.among([NONE_OF_THESE]) & labelled
    if not (examples := labelled & ~counter).any():
        return None
    if whole := bool(np.count_nonzero(labelled) <= _MOST_EXAMPLES):
        positions = np.flatnonzero(labelled)
    else:
        positions = _some_classes(np.flatnonzero(examples), labels.groups(np.flatnonzero(examples)))
    return _Teaching(Lesson(view, positions), whole, examples, counter)


def _some_classes(positions: Positions, groups: Positions) -> Positions:
    """The latest examples of the classes that were taught last, since those are the ones being worked on."""
    newest_first, groups = positions[::-1], groups[::-1]
    found, firsts = np.unique(groups, return_index=True)
    each = max(_MOST_SAMPLED_EACH, _MOST_EXAMPLES // 2 // min(len(found), _FEWEST_SAMPLED_CLASSES))
    sample: list[int] = []
    for group in found[np.argsort(firsts)]:
        if len(sample) >= _MOST_EXAMPLES // 2:
            break
        sample += newest_first[groups == group][:each].tolist()
    return np.sort(sample)
