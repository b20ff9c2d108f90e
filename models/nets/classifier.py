"""An image classifier: a backbone, a neck onto the sphere, the ball or flat space, and a classification head."""

import math
from typing import Literal

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize

from curvelens.models.geometry import sphere
from curvelens.models.losses.heads import Head, HeadName, build_head
from curvelens.models.losses.learned_kernel import Geometry, LearnedKernelHead
from curvelens.models.nets.discriminant import Discriminant
from curvelens.models.nets.extractor import Extractor, Features


class Architecture(Features):
    """A classifier's `[model]` section. The `kernel` head ignores `space`. `embedding_size` 0 means no projection."""

    backbone: str = "cellnet"
    pretrained: bool = False
    input_size: tuple[PositiveInt, PositiveInt] = (64, 64)
    frozen: bool = False
    neck: Literal["layers", "discriminant"] = "layers"
    trained_blocks: PositiveInt | None = None
    hidden_size: PositiveInt | None = None
    embedding_size: NonNegativeInt = 64
    dropout: float = Field(0.0, ge=0, lt=1)
    space: Literal["sphere", "euclidean"] = "sphere"
    head: HeadName | Literal["kernel"] = "softmax"
    scale: PositiveFloat | None = None
    margin: float | None = Field(None, ge=0)
    queue_size: PositiveInt = 10_000

    @property
    def ranks_by_direction(self) -> bool:
        """Whether embeddings are compared by cosine: in flat space, an angular head does not train their norm."""
        return self.space == "euclidean" and self.head != "softmax"


class Classifier(nn.Module):
    """A classifier. With `refuses`, an extra last class learns out-of-distribution images, for open-set rejection."""

    temperature: Tensor
    neck: nn.Sequential | Discriminant
    head: Head | LearnedKernelHead

    def __init__(
        self,
        architecture: Architecture,
        labels: int,
        geometry: Geometry | None = None,
        *,
        refuses: bool = False,
        extractor: Extractor | None = None,
    ) -> None:
        super().__init__()
        self.architecture = architecture
        self.labels = labels
        self.refuses = refuses
        self.backbone = extractor or Extractor(architecture)
        if architecture.trained_blocks:
            self.backbone.train_only_last(architecture.trained_blocks)
        if architecture.neck == "discriminant":
            self.neck = Discriminant(self.backbone.size, self.backbone.subject_size, labels)
            size = self.neck.size
        else:
            self.neck = _neck(architecture, self.backbone.size)
            size = architecture.embedding_size or architecture.hidden_size or self.backbone.size
        if architecture.head == "kernel":
            self.head = LearnedKernelHead(size, labels + refuses, geometry or Geometry())
        else:
            self.head = build_head(
                architecture.head,
                size + (architecture.space == "sphere"),
                labels + refuses,
                scale=architecture.scale,
                margin=architecture.margin,
                queue_size=architecture.queue_size,
            )
        self.register_buffer("temperature", torch.ones(()))

    @property
    def output_names(self) -> list[str]:
        return ["probabilities", "embedding", *(["familiarity"] if self.refuses else [])]

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """Return the outputs in `output_names`. This is the graph that is exported."""
        vectors = self.vectors(self.backbone(pixels))
        logits = self.head(self.points(vectors))
        probabilities = torch.softmax(logits[:, : self.labels] / self.temperature, dim=1)
        if not self.refuses:
            return probabilities, self._embedding(vectors)
        return probabilities, self._embedding(vectors), 1 - torch.softmax(logits, dim=1)[:, -1]

    def vectors(self, features: Tensor) -> Tensor:
        """Return the neck's output over √n. Its norm is then near 1, which projects to the sphere's equator."""
        vectors: Tensor = self.neck(features)
        return vectors / math.sqrt(vectors.shape[1])

    def points(self, vectors: Tensor) -> Tensor:
        if isinstance(self.head, LearnedKernelHead):
            return self.head.space.kernel.points(vectors)
        return sphere.project(vectors) if self.architecture.space == "sphere" else vectors

    def _embedding(self, vectors: Tensor) -> Tensor:
        if isinstance(self.head, LearnedKernelHead):
            return self.head.space.kernel.embed(self.points(vectors))
        if self.architecture.space == "sphere":
            return sphere.embed(vectors)
        return normalize(vectors) if self.architecture.ranks_by_direction else vectors


def _neck(architecture: Architecture, features: int) -> nn.Sequential:
    """Build the neck. Dropout goes before the last layer: after it, norms would differ between training and serving."""
    hidden, size = architecture.hidden_size, architecture.embedding_size
    return nn.Sequential(
        *([nn.Linear(features, hidden), nn.ReLU()] if hidden else []),
        *([nn.Dropout(architecture.dropout), nn.Linear(hidden or features, size, bias=False)] if size else []),
        nn.BatchNorm1d(size or hidden or features, affine=False),
    )
