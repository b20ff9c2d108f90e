"""The client. Its methods have the names and answers of `curvelens.serving.service.Service`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from pydantic import BaseModel

from curvelens.app.client.connection import Connection, Image, as_sources, given, in_requests
from curvelens.app.client.galleries import Galleries, Items, Labels
from curvelens.app.client.search import Classes, Search
from curvelens.app.client.slides import Labs, SlideFiles, Slides
from curvelens.serving.inference.results import (
    Classification,
    Classifications,
    Embeddings,
    ModelInfo,
    Models,
    Preview,
    Previews,
)
from curvelens.serving.malaria.results import Diagnosis, SmearOptions
from curvelens.serving.results import Failure


class Client:
    """Jobs of any size are split into requests. An image that fails gives a `Failure` in its place."""

    def __init__(self, url: str = "http://127.0.0.1:8000", *, key: str | None = None, timeout: float = 600) -> None:
        """`key` is by default the first in `CURVELENS_API_KEY`."""
        key = os.environ.get("CURVELENS_API_KEY", "").split(",")[0] if key is None else key
        self._connection = Connection(url, timeout, key.strip())
        self.slides = Slides(self._connection)
        self.slide_files = SlideFiles(self._connection)
        self.labs = Labs(self._connection)
        self.galleries = Galleries(self._connection)
        self.items = Items(self._connection)
        self.labels = Labels(self._connection)
        self.classes = Classes(self._connection)
        self.search = Search(self._connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def models(self) -> Models:
        return self._connection.ask(Models, "GET", "models")

    def describe(self, model: str) -> ModelInfo:
        return self._connection.ask(ModelInfo, "GET", "models", model)

    def classify(self, model: str, images: Iterable[Image]) -> list[Classification | Failure]:
        answers = self._in_parts(Classifications, "models", model, "classify", images=images)
        return [result for answer in answers for result in answer.results]

    def embed(self, model: str, images: Iterable[Image]) -> Embeddings:
        answers = list(self._in_parts(Embeddings, "models", model, "embed", images=images))
        metric = answers[0].metric if answers else self.describe(model).metric
        return Embeddings(metric=metric, results=[result for answer in answers for result in answer.results])

    def embed_attributes(self, model: str, rows: Sequence[Mapping[str, float]]) -> Embeddings:
        body = {"rows": list(map(dict, rows))}
        return self._connection.ask(Embeddings, "POST", "models", model, "embed", "attributes", json=body)

    def previews(self, images: Iterable[Image], side: int = 160) -> list[Preview | Failure]:
        answers = self._in_parts(Previews, "previews", images=images, side=side)
        return [result for answer in answers for result in answer.results]

    def diagnose(self, images: Iterable[Image], options: SmearOptions | None = None) -> Diagnosis:
        """Read the fields of one slide. The server keeps nothing."""
        return self._connection.upload(Diagnosis, "smears", images=as_sources(images), options=given(options))

    def _in_parts[Answer: BaseModel](
        self, kind: type[Answer], *path: str, images: Iterable[Image], **query: int
    ) -> Iterator[Answer]:
        """Two are under way at a time, so that the server works while an answer is read."""
        with ThreadPoolExecutor(2) as pool:
            parts = in_requests(as_sources(images))
            yield from pool.map(lambda part: self._connection.upload(kind, *path, images=part, query=query), parts)
