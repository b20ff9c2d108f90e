"""The HTTP client. Its methods are declared and documented in `curvelens.serving.contract`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from pydantic import BaseModel

from curvelens.app.client.connection import Connection, Image, as_sources, given
from curvelens.app.client.galleries import Classes, Galleries, Items, Labels, Search
from curvelens.app.client.jobs import Jobs
from curvelens.app.client.slides import Labs, SlideFiles, Slides
from curvelens.app.splitting import parts
from curvelens.serving import contract
from curvelens.serving.inference import results
from curvelens.serving.malaria.results import Diagnosis, SmearOptions
from curvelens.serving.results import Failure


class Client(contract.Inference):
    """A connection to a curvelens server. It splits any number of images into requests, and retries when busy."""

    def __init__(self, url: str = "http://127.0.0.1:8000", *, key: str | None = None, timeout: float = 600) -> None:
        """The default `key` is the first one in `CURVELENS_API_KEY`."""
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
        self.jobs = Jobs(self._connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def models(self) -> results.Models:
        return self._connection.ask(results.Models, "GET", "models")

    def describe(self, model: str) -> results.ModelInfo:
        return self._connection.ask(results.ModelInfo, "GET", "models", model)

    def classify(self, model: str, images: Iterable[Image]) -> list[results.Classification | Failure]:
        answers = self._in_parts(results.Classifications, "models", model, "classify", images=images)
        return [result for answer in answers for result in answer.results]

    def embed(self, model: str, images: Iterable[Image]) -> results.Embeddings:
        answers = list(self._in_parts(results.Embeddings, "models", model, "embed", images=images))
        metric = answers[0].metric if answers else self.describe(model).metric
        return results.Embeddings(metric=metric, results=[result for answer in answers for result in answer.results])

    def embed_attributes(self, model: str, rows: Sequence[Mapping[str, float]]) -> results.Embeddings:
        body = {"rows": list(map(dict, rows))}
        return self._connection.ask(results.Embeddings, "POST", "models", model, "embed", "attributes", json=body)

    def previews(self, images: Iterable[Image], side: int = 160) -> list[results.Preview | Failure]:
        answers = self._in_parts(results.Previews, "previews", images=images, side=side)
        return [result for answer in answers for result in answer.results]

    def diagnose(self, images: Iterable[Image], options: SmearOptions | None = None) -> Diagnosis:
        return self._connection.upload(Diagnosis, "smears", images=as_sources(images), data=given(options))

    def _in_parts[Answer: BaseModel](
        self, kind: type[Answer], *path: str, images: Iterable[Image], **query: int
    ) -> Iterator[Answer]:
        """Keep two requests in flight, so that the server works while an answer is being read."""
        sources = as_sources(images)
        with ThreadPoolExecutor(2) as pool:
            batches = (sources[part] for part in parts(sources))
            yield from pool.map(lambda some: self._connection.upload(kind, *path, images=some, params=query), batches)
