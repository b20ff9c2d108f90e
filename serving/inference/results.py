"""What the model routes answer. The service, the API and the client share these types."""

from typing import Any

from pydantic import BaseModel

from curvelens.models.bundle.manifest import Attributes, Card, KernelParameters, Metric
from curvelens.models.geometry.kernels import Kernel, SearchMetric, Space, named_kernel
from curvelens.serving.results import Failure, Warned


class Classification(Warned):
    name: str
    label: str | None
    probabilities: dict[str, float]

    @property
    def confidence(self) -> float | None:
        return None if self.label is None else self.probabilities[self.label]


class Classifications(BaseModel):
    results: list[Classification | Failure]


class Embedding(Warned):
    name: str
    embedding: list[float]


class Embeddings(BaseModel):
    metric: SearchMetric
    results: list[Embedding | Failure]


class Preview(BaseModel):
    name: str
    data_url: str


class Previews(BaseModel):
    results: list[Preview | Failure]


class ModelInfo(BaseModel):
    """`graph`, `precision` and `provider` are null for a model that is not loaded, since its weights are external."""

    name: str
    hash: str
    graph: str | None
    precision: str | None
    provider: str | None
    input_size: tuple[int, int]
    space: Space
    kernel: str
    kernel_parameters: KernelParameters | None = None
    metric: SearchMetric
    labels: tuple[str, ...]
    attributes: Attributes | None = None
    detail_from: int | None = None
    reads_images: bool = True
    reads_smears: bool
    card: Card
    figures: dict[str, tuple[Metric, ...]]
    recipe: dict[str, Any]

    def build_kernel(self) -> Kernel:
        return named_kernel(self.space, self.kernel, **dict(self.kernel_parameters or ()))


class Models(BaseModel):
    models: list[ModelInfo]
    unusable: list[Failure] = []
