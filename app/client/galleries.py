"""The client's calls on galleries, their items and their labels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from pydantic import BaseModel

from curvelens.app.client.connection import Connection, Image, as_sources, given, in_requests
from curvelens.models.progress import ProgressCallback, no_progress
from curvelens.serving.galleries.fields import checked_name
from curvelens.serving.galleries.options import (
    Caption,
    Description,
    GallerySettings,
    ImageCaptions,
    ItemPaging,
    LabelPaging,
    Merger,
    VectorItem,
)
from curvelens.serving.galleries.results import (
    Addition,
    Additions,
    Affected,
    Calibration,
    FieldValues,
    Gallery,
    GalleryList,
    Item,
    ItemPage,
    LabelPage,
    WholeItem,
)
from curvelens.serving.results import Failure

_VECTORS_PER_REQUEST = 5_000
_BYTES_AT_ONCE = 1_000_000


class _Added(BaseModel):
    """The answer of a route that adds all or none."""

    results: list[Addition]


@dataclass(frozen=True)
class GalleryCalls:
    _connection: Connection

    def _ask[Answer: BaseModel](
        self, kind: type[Answer], method: str, name: str, *path: object, **content: Any
    ) -> Answer:
        return self._connection.ask(kind, method, "galleries", checked_name(name), *path, **content)

    def _upload[Answer: BaseModel](self, kind: type[Answer], name: str, *path: object, **content: Any) -> Answer:
        return self._connection.upload(kind, "galleries", checked_name(name), *path, **content)


class Galleries(GalleryCalls):
    """Calls that last as long as the gallery is large have no time limit."""

    def create(self, name: str, model: str = "reid") -> Gallery:
        return self._ask(Gallery, "PUT", name, json={"model": model}, timeout=None)

    def all(self) -> GalleryList:
        return self._connection.ask(GalleryList, "GET", "galleries")

    def get(self, name: str) -> Gallery:
        return self._ask(Gallery, "GET", name)

    def configure(self, name: str, settings: GallerySettings) -> Gallery:
        return self._ask(Gallery, "PATCH", name, json=settings.model_dump(mode="json", exclude_unset=True))

    def calibration(self, name: str) -> Calibration:
        return self._ask(Calibration, "GET", name, "calibration")

    def delete(self, name: str) -> None:
        self._connection.request("DELETE", "galleries", checked_name(name), timeout=None)

    def reembed(self, name: str, model: str, report: ProgressCallback = no_progress) -> Gallery:
        report("Embedding on the server", 0, 1)
        return self._ask(Gallery, "POST", name, "reembed", json={"model": model}, timeout=None)

    def export_archive(self, name: str, file: IO[bytes], report: ProgressCallback = no_progress) -> None:
        self._connection.download("galleries", checked_name(name), "archive", file=file, report=report)

    def import_archive(self, name: str | None, file: IO[bytes], report: ProgressCallback = no_progress) -> Gallery:
        report("Importing on the server", 0, 1)
        content, query = _FromTheStart(file), {"name": name} if name else {}
        return self._connection.ask(Gallery, "POST", "galleries", content=content, params=query, timeout=None)

    def finish_upkeep(self, name: str, report: ProgressCallback = no_progress) -> None:
        """A server builds its indexes in the background."""


@dataclass(frozen=True)
class _FromTheStart:
    """A body that can be sent again, to a server that was busy."""

    file: IO[bytes]

    def __iter__(self) -> Iterator[bytes]:
        if self.file.seekable():
            self.file.seek(0)
        return iter(partial(self.file.read, _BYTES_AT_ONCE), b"")


class Items(GalleryCalls):
    def add(
        self, name: str, images: Iterable[Image], captions: ImageCaptions | None = None
    ) -> list[Addition | Failure]:
        sources, results = as_sources(images), list[Addition | Failure]()
        each = (captions or ImageCaptions()).each(len(sources))
        for part in in_requests(sources):
            own = ImageCaptions(captions=each[len(results) : len(results) + len(part)])
            results += self._upload(Additions, name, "items", images=part, options=given(own)).results
        return results

    def add_vectors(self, name: str, items: Sequence[VectorItem]) -> list[Addition]:
        added: list[Addition] = []
        for start in range(0, len(items), _VECTORS_PER_REQUEST):
            part = [item.model_dump(mode="json") for item in items[start : start + _VECTORS_PER_REQUEST]]
            added += self._ask(_Added, "POST", name, "vectors", json={"items": part}).results
        return added

    def add_descriptions(self, name: str, classes: Sequence[Description]) -> list[Addition]:
        body = {"classes": [each.model_dump() for each in classes]}
        return self._ask(_Added, "POST", name, "attributes", json=body).results

    def attribute_names(self, name: str) -> list[str]:
        return self._ask(FieldValues, "GET", name, "attributes").values

    def get(self, name: str, item: str) -> WholeItem:
        return self._ask(WholeItem, "GET", name, "items", item)

    def page(self, name: str, paging: ItemPaging | None = None) -> ItemPage:
        return self._ask(ItemPage, "GET", name, "items", params=given(paging))

    def values(self, name: str, field: str) -> list[Any]:
        return self._ask(FieldValues, "GET", name, "values", params={"field": field}).values

    def update(self, name: str, item: str, caption: Caption) -> Item:
        return self._ask(Item, "PATCH", name, "items", item, json=caption.model_dump(exclude_unset=True))

    def delete(self, name: str, items: Sequence[str]) -> int:
        return self._ask(Affected, "POST", name, "items", "delete", json={"items": list(items)}).items

    def original(self, name: str, item: str) -> bytes:
        return self._connection.request("GET", "galleries", checked_name(name), "items", item, "original").content

    def thumbnail(self, name: str, item: str) -> bytes:
        return self._connection.request("GET", "galleries", checked_name(name), "items", item, "thumbnail.jpg").content


class Labels(GalleryCalls):
    def page(self, name: str, paging: LabelPaging | None = None) -> LabelPage:
        return self._ask(LabelPage, "GET", name, "labels", params=given(paging))

    def merge(self, name: str, merger: Merger) -> int:
        return self._ask(Affected, "POST", name, "labels", "merge", json=merger.model_dump()).items

    def delete(self, name: str, label: str) -> int:
        return self._ask(Affected, "DELETE", name, "labels", params={"label": label}).items
