"""Searching a gallery with photos, vectors or its own items, and comparing two photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from curvelens.models.errors import ImageError, InputError, LimitError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.galleries import disc
from curvelens.serving.galleries.answers import given_vectors, in_place, named_warnings, readable_ones
from curvelens.serving.galleries.index.filters import Condition, parse
from curvelens.serving.galleries.index.snapshot import Neighbours, Snapshot
from curvelens.serving.galleries.matching.calibration import calibrated, on_unseen_cameras, pair_threshold
from curvelens.serving.galleries.options import MOST_HITS, MOST_HITS_IN_ALL, ImageSearch, Query, SearchOptions
from curvelens.serving.galleries.registry import GalleryRegistry
from curvelens.serving.galleries.results import Comparison, Disc, Hit, Hits, Searches
from curvelens.serving.galleries.storage.rows import Vectors, existing_keys, read_fields
from curvelens.serving.results import Failure

_HITS_PER_LABEL = 5  # A grouped hit and the `others` that are shown with it. A judgement.


@dataclass(frozen=True)
class Search:
    _registry: GalleryRegistry

    def by_images(self, name: str, images: Sequence[ImageSource], options: ImageSearch) -> Searches:
        with self._registry.snapshot_with(name, images, options.crop) as (snapshot, embedded):
            searches = _search(snapshot, *readable_ones(images, embedded), options)
        found = [each for each in searches.results if isinstance(each, Hits)]
        if options.combine:
            for hits in found:
                hits.warnings = named_warnings(images)
            searches.results += [each for each in embedded if isinstance(each, Failure)]
        else:
            searches.results = in_place(found, images, embedded)
        return searches

    def by_query(self, name: str, query: Query) -> Searches:
        with self._registry.snapshot(name) as snapshot:
            if query.vectors:
                return _search(snapshot, *given_vectors(snapshot, query.vectors), query)
            keys = existing_keys(snapshot.session, snapshot.gallery, query.items)
            return _search(snapshot, query.items, snapshot.vectors(np.array(keys)), query, own=keys)

    def compare(self, images: Sequence[ImageSource], *, model: str = "reid", gallery: str | None = None) -> Comparison:
        """Say whether two photos show one person. With a gallery, use its model and its impostor distribution."""
        if len(images) != 2:
            raise InputError(f"A comparison takes two images, not {len(images):,}.")
        if gallery is None:
            encoder = self._registry.engine.model(model)
            impostors = on_unseen_cameras(encoder.manifest.strangers)
        else:
            with self._registry.snapshot(gallery) as snapshot:
                encoder, impostors = snapshot.model, calibrated(snapshot).statistics.strangers
        for each in (embedded := self._registry.engine.vectors(encoder, images)):
            if isinstance(each, Failure):
                raise ImageError(f"{each.name}: {each.error.message}", code=each.error.code)
        score = encoder.kernel.scores(*np.array(embedded)[:, None]).item()
        threshold = pair_threshold(encoder.kernel, impostors)
        match = threshold is not None and score >= threshold
        return Comparison(score=score, threshold=threshold, match=match, warnings=named_warnings(images))

    def disc(self, name: str) -> Disc:
        with self._registry.snapshot(name) as snapshot:
            return disc.overview(snapshot)


def _search(
    snapshot: Snapshot, names: Sequence[str], vectors: Vectors, options: SearchOptions, own: Sequence[int] = ()
) -> Searches:
    """Answer each query, or all as one. `own` are the keys of the queries, if those are items of the gallery."""
    k = min(options.k, snapshot.gallery.size)
    if k > MOST_HITS or k * len(names) > MOST_HITS_IN_ALL:
        raise LimitError(f"A search gives at most {MOST_HITS:,} hits, and a request {MOST_HITS_IN_ALL:,}. Lower k.")
    where, threshold = parse(options.filter), calibrated(snapshot).calibration.threshold
    ranker, answer = _Ranker(snapshot, where, threshold), Searches(threshold=threshold, results=[])
    if not names:
        return answer
    if options.combine:
        names, queries, left_out = [", ".join(names)], [vectors], [own]
    else:
        queries, left_out = list(vectors[:, None]), [[key] for key in own] or [[]] * len(names)
    if options.group:
        found = [ranker.by_label(query, k, keys) for query, keys in zip(queries, left_out, strict=True)]
    elif options.combine or own:
        found = [ranker.hits(ranker.nearest(query, k, keys)) for query, keys in zip(queries, left_out, strict=True)]
    else:
        found = list(map(ranker.hits, snapshot.search(vectors, k, where)))
    for name, query, hits in zip(names, queries, found, strict=True):
        layout = disc.around(snapshot, query, hits, threshold) if options.disc else None
        answer.results.append(Hits(name=name, found=bool(hits) and hits[0].match, hits=hits, disc=layout))
    return answer


@dataclass(frozen=True)
class _Ranker:
    snapshot: Snapshot
    where: Condition
    threshold: float | None

    def nearest(self, query: Vectors, k: int, without: Sequence[int], without_labels: Sequence[int] = ()) -> Neighbours:
        """Rank items by their mean score over the query's photos. The photos' mean point only adds candidates."""
        search = partial(self.snapshot.search, where=self.where, without=without, without_labels=without_labels)
        if len(query) == 1:
            return search(query, k)[0]
        kernel = self.snapshot.kernel
        middle = kernel.embed(kernel.mean(kernel.restore(query), "tangent")[None])
        candidates = np.concatenate([each.keys for each in [*search(query, k), *search(middle, 3 * k)]])
        keys, scores = self.snapshot.rescore(query, np.unique(candidates))
        return Neighbours(keys[:k], scores[:k])

    def by_label(self, query: Vectors, k: int, without: Sequence[int]) -> list[Hit]:
        """Search in rounds that leave out the labels found so far, so that one person cannot crowd the others out."""
        leaders, leader_of, without = list[Hit](), dict[int, Hit](), list(without)
        while len(leaders) < k and len((found := self.nearest(query, k * _HITS_PER_LABEL, without, [*leader_of])).keys):
            for label, hit in zip(self.snapshot.labels(found.keys).tolist(), self.hits(found), strict=True):
                if label < 0 or leader_of.setdefault(label, hit) is hit:
                    leaders.append(hit)
                elif len(leader_of[label].others) < _HITS_PER_LABEL - 1:
                    leader_of[label].others.append(hit)
            without += found.keys.tolist()
        return sorted(leaders, key=lambda hit: -hit.score)[:k]

    def hits(self, found: Neighbours) -> list[Hit]:
        fields = read_fields(self.snapshot.session, self.snapshot.gallery, found.keys.tolist())
        return [
            Hit(**each, score=score, match=self.threshold is not None and score >= self.threshold)
            for each, score in zip(fields, found.scores.tolist(), strict=True)
        ]
