"""What the model routes answer. The service, the API and the client share these types."""

import operator
from typing import Annotated, Any

from pydantic import BaseModel, Field

from curvelens.models.bundle.manifest import Attributes, Card, Figure, KernelParameters
from curvelens.models.errors import CurvelensError
from curvelens.models.geometry.kernels import Kernel, Metric, Space, named_kernel

Page = Annotated[int | None, Field(exclude_if=operator.not_, description="From 1, in a file that holds several.")]


class Notice(BaseModel):
    code: str
    message: str


class Warned(BaseModel):
    """The answer for an image that was used, though perhaps not as its sender expects."""

    warnings: list[Notice] = Field([], exclude_if=operator.not_)


def unread_pages(data: bytes) -> list[Notice]:
    """A warning that names the pages after the first, if the file has any."""
    from curvelens.models.images.decode import count_pages  # The client shares these types, and decodes nothing.

    if (pages := count_pages(data)) == 1:
        return []
    rest = "Page 2 was" if pages == 2 else f"Pages 2 to {pages:,} were"
    message = f"The file holds {pages:,} pictures. {rest} not read: save each as a file of its own."
    return [Notice(code="unread_pages", message=message)]


class Failure(BaseModel):
    """Stands in the place of an image that could not be used."""

    name: str
    page: Page = None
    error: Notice

    @classmethod
    def of(cls, name: str, error: CurvelensError, page: int | None = None) -> Failure:
        return cls(name=name, page=page, error=Notice(code=error.code, message=error.message))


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
