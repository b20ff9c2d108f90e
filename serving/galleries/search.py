"""Searching a gallery with photos, vectors or its own items, and comparing two photos."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from curvelens.models.errors import ImageError, InputError, LimitError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.galleries import disc
from curvelens.serving.galleries.answers import in_place, named_warnings, readable_ones
from curvelens.serving.galleries.index.cache import Nearest
from curvelens.serving.galleries.index.columns import LABEL, Mask
from curvelens.serving.galleries.matching.calibration import on_unseen_cameras, pair_threshold
from curvelens.serving.galleries.options import MOST_HITS, MOST_HITS_IN_ALL, ImageSearch, Query, SearchOptions
from curvelens.serving.galleries.registry import GalleryRegistry, View
from curvelens.serving.galleries.results import Comparison, Disc, Hit, Hits, Searches
from curvelens.serving.galleries.storage.rows import Vectors, existing_keys, fitting, read_fields, read_vectors
from curvelens.serving.inference.model import Model
from curvelens.serving.results import Failure

_HITS_PER_LABEL = 5


@dataclass(frozen=True)
class Search:
    _registry: GalleryRegistry

    def by_images(self, name: str, images: Sequence[ImageSource], options: ImageSearch) -> Searches:
        with self._registry.view_with(name, images, options.crop) as (view, embedded):
            searches = self._search(view, *readable_ones(images, embedded), options)
        found = [each for each in searches.results if isinstance(each, Hits)]
        if options.combine:
            for hits in found:
                hits.warnings = named_warnings(images)
            searches.results += [each for each in embedded if isinstance(each, Failure)]
        else:
            searches.results = in_place(found, images, embedded)
        return searches

    def by_query(self, name: str, query: Query) -> Searches:
        with self._registry.view(name, queries=len(query.vectors or query.items)) as view:
            if query.vectors:
                names = [f"vector {place}" for place in range(1, len(query.vectors) + 1)]
                return self._search(view, names, fitting(view.gallery, view.model.kernel, query.vectors), query)
            keys = existing_keys(view.session, view.gallery, query.items)
            return self._search(view, query.items, read_vectors(view.session, keys), query, own=keys)

    def compare(self, images: Sequence[ImageSource], *, model: str = "reid", gallery: str | None = None) -> Comparison:
        """Whether two photos show one person. A gallery lends its model, and what it knows of its cameras."""
        if len(images) != 2:
            raise InputError(f"A comparison takes two images, not {len(images):,}.")
        if gallery is None:
            encoder = self._registry.engine.model(model)
            strangers = on_unseen_cameras(encoder.manifest.strangers)
        else:
            with self._registry.view(gallery) as view:
                encoder, strangers = view.model, self._registry.calibrated(view)[0].strangers
        first, second = self._both(encoder, images)
        score, threshold = (
            encoder.kernel.scores(first[None], second[None]).item(),
            pair_threshold(encoder.kernel, strangers),
        )
        match = threshold is not None and score >= threshold
        return Comparison(score=score, threshold=threshold, match=match, warnings=named_warnings(images))

    def disc(self, name: str) -> Disc:
        with self._registry.view(name) as view:
            return disc.overview(view)

    def _both(self, model: Model, images: Sequence[ImageSource]) -> list[Vectors]:
        vectors = []
        for each in self._registry.engine.vectors(model, images):
            if isinstance(each, Failure):
                raise ImageError(f"{each.name}: {each.error.message}", code=each.error.code)
            vectors.append(each)
        return vectors

    def _search(
        self, view: View, names: Sequence[str], vectors: Vectors, options: SearchOptions, own: Sequence[int] = ()
    ) -> Searches:
        k = min(options.k, view.gallery.size)
        if k > MOST_HITS or k * len(names) > MOST_HITS_IN_ALL:
            raise LimitError(f"A search gives at most {MOST_HITS:,} hits, and a request {MOST_HITS_IN_ALL:,}. Lower k.")
        threshold = self._registry.calibrated(view)[1].threshold
        ranker = _Ranker(view, view.cache.allowed(view.session, options.filter), threshold)
        if not names:
            return Searches(threshold=threshold, results=[])
        if options.combine:
            names, queries, left_out = [", ".join(names)], [vectors], [own]
        else:
            queries, left_out = list(vectors[:, None]), [[key] for key in own] or [[]] * len(names)
        if options.combine or options.group or own:
            rank = ranker.by_label if options.group else ranker.by_item
            found = [rank(query, k, ranker.without(keys)) for query, keys in zip(queries, left_out, strict=True)]
        else:
            found = list(map(ranker.hits, ranker.nearest(vectors, k, ranker.allowed)))
        return Searches(
            threshold=threshold,
            results=[
                Hits(
                    name=name,
                    found=bool(hits) and hits[0].match,
                    hits=hits,
                    disc=disc.around(view, query, hits, threshold) if options.disc else None,
                )
                for name, query, hits in zip(names, queries, found, strict=True)
            ],
        )


@dataclass(frozen=True)
class _Ranker:
    view: View
    allowed: Mask
    threshold: float | None

    def without(self, keys: Sequence[int]) -> Mask:
        allowed = self.allowed.copy()
        allowed[self.view.cache.positions(keys)] = False
        return allowed

    def nearest(self, queries: Vectors, k: int, allowed: Mask) -> list[Nearest]:
        return self.view.cache.nearest(self.view.session, queries, k, allowed)

    def by_item(self, query: Vectors, k: int, allowed: Mask) -> list[Hit]:
        return self.hits(self._nearest_to_all(query, k, allowed))

    def by_label(self, query: Vectors, k: int, allowed: Mask) -> list[Hit]:
        """Each round leaves out the labels found so far, so one person's many crops cannot crowd the others out."""
        labels, leaders = self.view.cache.column(self.view.session, LABEL), list[Hit]()
        while len(leaders) < k and len((found := self._nearest_to_all(query, k * _HITS_PER_LABEL, allowed)).positions):
            groups, leader_of = labels.groups(found.positions), dict[int, Hit]()
            for group, hit in zip(groups.tolist(), self.hits(found), strict=True):
                if group < 0 or leader_of.setdefault(group, hit) is hit:
                    leaders.append(hit)
                elif len(leader_of[group].others) < _HITS_PER_LABEL - 1:
                    leader_of[group].others.append(hit)
            allowed &= ~labels.in_groups(groups)
            allowed[found.positions] = False
        return sorted(leaders, key=lambda hit: -hit.score)[:k]

    def hits(self, found: Nearest) -> list[Hit]:
        keys = self.view.cache.keys[found.positions].tolist()
        fields = read_fields(self.view.session, self.view.gallery, keys)
        return [
            Hit(**fields[key], score=score, match=self.threshold is not None and score >= self.threshold)
            for key, score in zip(keys, found.scores.tolist(), strict=True)
        ]

    def _nearest_to_all(self, query: Vectors, k: int, allowed: Mask) -> Nearest:
        """Several photos score an item by the mean of their scores. Their mean point would lie nearer to everybody."""
        if len(query) == 1:
            return self.nearest(query, k, allowed)[0]
        kernel = self.view.cache.kernel
        middle = kernel.embed(kernel.mean(kernel.restore(query), "tangent")[None])
        searches = [*self.nearest(query, k, allowed), *self.nearest(middle, 3 * k, allowed)]
        candidates = np.unique(np.concatenate([each.positions for each in searches]))
        return self.view.cache.rescored(self.view.session, query, candidates, k)
