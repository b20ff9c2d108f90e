"""The client's searches and classifications."""

from collections.abc import Iterable

from curvelens.app.client.connection import Image, as_sources, given
from curvelens.app.client.galleries import GalleryCalls
from curvelens.app.splitting import joined, parts
from curvelens.serving import contract
from curvelens.serving.galleries.fields import checked_name
from curvelens.serving.galleries.options import ClassifyOptions, ImageSearch, Query, VectorsToClassify
from curvelens.serving.galleries.results import Comparison, Disc, Labellings, Review, Searches

_WHOLE = [slice(None)]


class Search(GalleryCalls, contract.Search):
    def by_images(self, name: str, images: Iterable[Image], options: ImageSearch | None = None) -> Searches:
        sources, combine = as_sources(images), bool(options and options.combine)
        return joined(
            self._upload(Searches, name, "search", images=sources[part], data=given(options), one_each=not combine)
            for part in (_WHOLE if combine or not sources else parts(sources))
        )

    def by_query(self, name: str, query: Query) -> Searches:
        return self._ask(Searches, "POST", name, "query", json=query.model_dump(mode="json", exclude_defaults=True))

    def compare(self, images: Iterable[Image], *, model: str = "reid", gallery: str | None = None) -> Comparison:
        path = ("models", model) if gallery is None else ("galleries", checked_name(gallery))
        return self._connection.upload(Comparison, *path, "compare", images=as_sources(images), one_each=False)

    def disc(self, name: str) -> Disc:
        return self._ask(Disc, "GET", name, "disc")


class Classes(GalleryCalls, contract.Classes):
    def classify(self, name: str, images: Iterable[Image], options: ClassifyOptions | None = None) -> Labellings:
        sources = as_sources(images)
        return joined(
            self._upload(Labellings, name, "classify", images=sources[part], data=given(options))
            for part in (parts(sources) if sources else _WHOLE)
        )

    def classify_vectors(self, name: str, query: VectorsToClassify) -> Labellings:
        return self._ask(Labellings, "POST", name, "classify", "vectors", json=query.model_dump(mode="json"))

    def review(self, name: str) -> Review:
        return self._ask(Review, "GET", name, "review")
