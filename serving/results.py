"""What the model routes answer. The service, the API and the client share these types."""

from typing import Any

from pydantic import BaseModel

from curvelens.models.bundle.manifest import Attributes, Card, Figure, KernelParameters
from curvelens.models.errors import CurvelensError
from curvelens.models.geometry.kernels import Kernel, Metric, Space, named_kernel


class Notice(BaseModel):
    code: str
    message: str


class Failure(BaseModel):
    """Stands in the place of an image that could not be used."""

    name: str
    error: Notice

    @classmethod
    def of(cls, name: str, error: CurvelensError) -> Failure:
        return cls(name=name, error=Notice(code=error.code, message=error.message))


class Classification(BaseModel):
    name: str
    label: str | None
    probabilities: dict[str, float]

    @property
    def confidence(self) -> float | None:
        return None if self.label is None else self.probabilities[self.label]


class Classifications(BaseModel):
    results: list[Classification | Failure]


class Embedding(BaseModel):
    name: str
    embedding: list[float]


class Embeddings(BaseModel):
    metric: Metric
    results: list[Embedding | Failure]


class Preview(BaseModel):
    name: str
    data_url: str


class Previews(BaseModel):
    results: list[Preview | Failure]


class ModelInfo(BaseModel):
    """`graph`, `precision` and `provider` are null for a model that is not loaded, since it borrows a backbone."""

    name: str
    hash: str
    graph: str | None
    precision: str | None
    provider: str | None
    input_size: tuple[int, int]
    space: Space
    kernel: str
    kernel_parameters: KernelParameters | None = None
    metric: Metric
    labels: tuple[str, ...]
    attributes: Attributes | None = None
    detail_from: int | None = None
    reads_images: bool = True
    reads_smears: bool
    card: Card
    figures: dict[str, tuple[Figure, ...]]
    recipe: dict[str, Any]

    def build_kernel(self) -> Kernel:
        return named_kernel(self.space, self.kernel, **dict(self.kernel_parameters or ()))


class Models(BaseModel):
    models: list[ModelInfo]
    unusable: list[Failure] = []
