"""The client's calls on galleries: their items, labels, searches and classifications."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import IO, Any

from pydantic import BaseModel

from curvelens.app.client.connection import Connection, Image, RewindingBody, as_sources, given
from curvelens.app.splitting import joined, parts
from curvelens.models.progress import ProgressCallback, no_progress
from curvelens.serving import contract
from curvelens.serving.galleries import options, results
from curvelens.serving.galleries.fields import checked_name
from curvelens.serving.galleries.options import ClassifyOptions, ImageSearch, Query, VectorsToClassify
from curvelens.serving.galleries.results import Comparison, Disc, Labellings, Review, Searches
from curvelens.serving.results import Failure

_WHOLE = [slice(None)]


class _Added(BaseModel):
    """The answer of a route that adds all of its items or none, and so has no failures."""

    results: list[results.Addition]


@dataclass(frozen=True)
class _GalleryCalls:
    _connection: Connection

    def _ask[Answer: BaseModel](
        self, kind: type[Answer], method: str, name: str, *path: object, **content: Any
    ) -> Answer:
        return self._connection.ask(kind, method, "galleries", checked_name(name), *path, **content)

    def _upload[Answer: BaseModel](self, kind: type[Answer], name: str, *path: object, **content: Any) -> Answer:
        return self._connection.upload(kind, "galleries", checked_name(name), *path, **content)


class Galleries(_GalleryCalls, contract.Galleries):
    """The calls whose time grows with the gallery's size have no timeout."""

    def create(self, name: str, model: str = "reid") -> results.Gallery:
        return self._ask(results.Gallery, "PUT", name, json={"model": model}, timeout=None)

    def all(self) -> results.GalleryList:
        return self._connection.ask(results.GalleryList, "GET", "galleries")

    def get(self, name: str) -> results.Gallery:
        return self._ask(results.Gallery, "GET", name)

    def configure(self, name: str, settings: options.GallerySettings) -> results.Gallery:
        return self._ask(results.Gallery, "PATCH", name, json=settings.model_dump(mode="json", exclude_unset=True))

    def calibration(self, name: str) -> results.Calibration:
        return self._ask(results.Calibration, "GET", name, "calibration")

    def delete(self, name: str) -> None:
        self._connection.request("DELETE", "galleries", checked_name(name), timeout=None)

    def reembed(self, name: str, model: str, report: ProgressCallback = no_progress) -> results.Gallery:
        report("Embedding on the server", 0, 1)
        return self._ask(results.Gallery, "POST", name, "reembed", json={"model": model}, timeout=None)

    def export_archive(self, name: str, file: IO[bytes], report: ProgressCallback = no_progress) -> None:
        self._connection.download("galleries", checked_name(name), "archive", file=file, report=report)

    def import_archive(
        self, name: str | None, file: IO[bytes], report: ProgressCallback = no_progress
    ) -> results.Gallery:
        report("Importing on the server", 0, 1)
        content, query = RewindingBody(file), {"name": name} if name else {}
        return self._connection.ask(results.Gallery, "POST", "galleries", content=content, params=query, timeout=None)

    def finish_upkeep(self, name: str, report: ProgressCallback = no_progress) -> None:
        pass


class Items(_GalleryCalls, contract.Items):
    def add(
        self, name: str, images: Iterable[Image], captions: options.ImageCaptions | None = None
    ) -> list[results.Addition | Failure]:
        sources, added = as_sources(images), list[results.Addition | Failure]()
        each = (captions or options.ImageCaptions()).each(len(sources))
        for part in parts(sources):
            own = given(options.ImageCaptions(captions=each[part]))
            added += self._upload(results.Additions, name, "items", images=sources[part], data=own).results
        return added

    def add_vectors(self, name: str, items: Sequence[options.VectorItem]) -> list[results.Addition]:
        bodies = ({"items": [item.model_dump(mode="json") for item in items[part]]} for part in parts(items))
        return [each for body in bodies for each in self._ask(_Added, "POST", name, "vectors", json=body).results]

    def add_descriptions(self, name: str, classes: Sequence[options.Description]) -> list[results.Addition]:
        body = {"classes": [each.model_dump() for each in classes]}
        return self._ask(_Added, "POST", name, "attributes", json=body).results

    def attribute_names(self, name: str) -> list[str]:
        return self._ask(results.FieldValues, "GET", name, "attributes").values

    def get(self, name: str, item: str) -> results.WholeItem:
        return self._ask(results.WholeItem, "GET", name, "items", item)

    def page(self, name: str, paging: options.ItemPaging | None = None) -> results.ItemPage:
        return self._ask(results.ItemPage, "GET", name, "items", params=given(paging))

    def values(self, name: str, field: str) -> list[Any]:
        return self._ask(results.FieldValues, "GET", name, "values", params={"field": field}).values

    def update(self, name: str, item: str, caption: options.Caption) -> results.Item:
        return self._ask(results.Item, "PATCH", name, "items", item, json=caption.model_dump(exclude_unset=True))

    def delete(self, name: str, items: Sequence[str]) -> int:
        return self._ask(results.Affected, "POST", name, "items", "delete", json={"items": list(items)}).items

    def original(self, name: str, item: str) -> bytes:
        return self._connection.request("GET", "galleries", checked_name(name), "items", item, "original").content

    def thumbnail(self, name: str, item: str) -> bytes:
        return self._connection.request("GET", "galleries", checked_name(name), "items", item, "thumbnail.jpg").content


class Labels(_GalleryCalls, contract.Labels):
    def page(self, name: str, paging: options.LabelPaging | None = None) -> results.LabelPage:
        return self._ask(results.LabelPage, "GET", name, "labels", params=given(paging))

    def merge(self, name: str, merger: options.Merger) -> int:
        return self._ask(results.Affected, "POST", name, "labels", "merge", json=merger.model_dump()).items

    def delete(self, name: str, label: str) -> int:
        return self._ask(results.Affected, "DELETE", name, "labels", params={"label": label}).items


class Search(_GalleryCalls, contract.Search):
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


class Classes(_GalleryCalls, contract.Classes):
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
