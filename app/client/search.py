"""The client's searches and classifications."""

from collections.abc import Iterable

from curvelens.app.client.connection import Image, as_sources, given, in_requests
from curvelens.app.client.galleries import GalleryCalls
from curvelens.serving.galleries.fields import checked_name
from curvelens.serving.galleries.options import ClassifyOptions, ImageSearch, Query, VectorsToClassify
from curvelens.serving.galleries.results import Comparison, Disc, Labellings, Review, Searches


class Search(GalleryCalls):
    def by_images(self, name: str, images: Iterable[Image], options: ImageSearch | None = None) -> Searches:
        sources, combine = as_sources(images), bool(options and options.combine)
        answers = [
            self._upload(Searches, name, "search", images=part, options=given(options), one_each=not combine)
            for part in ([sources] if combine or not sources else in_requests(sources))
        ]
        return Searches(threshold=answers[-1].threshold, results=[each for part in answers for each in part.results])

    def by_query(self, name: str, query: Query) -> Searches:
        return self._ask(Searches, "POST", name, "query", json=query.model_dump(mode="json", exclude_defaults=True))

    def compare(self, images: Iterable[Image], *, model: str = "reid", gallery: str | None = None) -> Comparison:
        path = ("models", model) if gallery is None else ("galleries", checked_name(gallery))
        return self._connection.upload(Comparison, *path, "compare", images=as_sources(images), one_each=False)

    def disc(self, name: str) -> Disc:
        return self._ask(Disc, "GET", name, "disc")


class Classes(GalleryCalls):
    def classify(self, name: str, images: Iterable[Image], options: ClassifyOptions | None = None) -> Labellings:
        answers = [
            self._upload(Labellings, name, "classify", images=part, options=given(options))
            for part in list(in_requests(as_sources(images))) or [[]]
        ]
        return Labellings(method=answers[-1].method, results=[each for part in answers for each in part.results])

    def classify_vectors(self, name: str, query: VectorsToClassify) -> Labellings:
        return self._ask(Labellings, "POST", name, "classify", "vectors", json=query.model_dump(mode="json"))

    def review(self, name: str) -> Review:
        return self._ask(Review, "GET", name, "review")
