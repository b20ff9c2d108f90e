"""An encoder onto the sphere (or its flat control) under a classification head."""

import math
from typing import Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize

from curvelens.models.geometry import sphere
from curvelens.models.nets.backbones import build_backbone, feature_count
from curvelens.models.nets.colour import FixedColour, RelativeColour
from curvelens.models.nets.heads import HeadName, build_head
from curvelens.models.validation import Strict


class Architecture(Strict):
    backbone: str = "cellnet"
    pretrained: bool = False
    input_size: tuple[PositiveInt, PositiveInt] = (64, 64)
    colour: Literal["fixed", "relative"] = "fixed"
    hidden_size: PositiveInt | None = None
    embedding_size: PositiveInt = 64
    dropout: float = Field(0.0, ge=0, lt=1)
    space: Literal["sphere", "euclidean"] = "sphere"
    head: HeadName = "softmax"
    scale: PositiveFloat | None = None
    margin: float | None = Field(None, ge=0)
    queue_size: PositiveInt = 10_000

    @property
    def ranks_by_direction(self) -> bool:
        """Without the projection, an angular head leaves the length of a vector meaningless."""
        return self.space == "euclidean" and self.head != "softmax"


class Classifier(nn.Module):
    """With `refuses`, one more class, after the labels, learns everything that is not this model's kind of image."""

    temperature: Tensor

    def __init__(self, architecture: Architecture, labels: int, *, refuses: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        self.labels = labels
        self.refuses = refuses
        self.backbone = build_backbone(architecture.backbone, pretrained=architecture.pretrained)
        self.colour = _colour_layer(architecture, self.backbone)
        self.neck = _neck(architecture, feature_count(self.backbone, architecture.input_size))
        self.head = build_head(
            architecture.head,
            architecture.embedding_size + (architecture.space == "sphere"),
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
        """The served graph, whose outputs are `output_names`."""
        vectors = self._vectors(pixels)
        logits = self.head(self._points(vectors))
        probabilities = torch.softmax(logits[:, : self.labels] / self.temperature, dim=1)
        if not self.refuses:
            return probabilities, self._embedding(vectors)
        return probabilities, self._embedding(vectors), 1 - torch.softmax(logits, dim=1)[:, -1]

    def logits(self, pixels: Tensor) -> Tensor:
        vectors = self._vectors(pixels)
        with torch.autocast(pixels.device.type, enabled=False):
            logits: Tensor = self.head(self._points(vectors))
        return logits

    def loss(self, pixels: Tensor, labels: Tensor, margin_share: float) -> Tensor:
        vectors = self._vectors(pixels)
        with torch.autocast(pixels.device.type, enabled=False):
            return self.head.loss(self._points(vectors), labels, margin_share)

    def _vectors(self, pixels: Tensor) -> Tensor:
        features = self.backbone(self.colour(pixels))
        with torch.autocast(pixels.device.type, enabled=False):  # Geometry needs float32.
            vectors: Tensor = self.neck(features.float())
        # Unit variance in each of n dimensions becomes a norm near 1: the sphere's equator, far from both poles.
        return vectors / math.sqrt(self.architecture.embedding_size)

    def _points(self, vectors: Tensor) -> Tensor:
        return sphere.project(vectors) if self.architecture.space == "sphere" else vectors

    def _embedding(self, vectors: Tensor) -> Tensor:
        if self.architecture.space == "sphere":
            return sphere.embed(vectors)
        return normalize(vectors) if self.architecture.ranks_by_direction else vectors


def _colour_layer(architecture: Architecture, backbone: nn.Module) -> nn.Module:
    if architecture.colour == "relative":
        return RelativeColour(architecture.input_size)
    expected = getattr(backbone, "pretrained_cfg", None)
    return FixedColour(expected["mean"], expected["std"]) if expected else FixedColour()


def _neck(architecture: Architecture, features: int) -> nn.Sequential:
    """Dropout comes before the last layer: after it, training and serving would sit at different latitudes."""
    hidden = architecture.hidden_size
    return nn.Sequential(
        *([nn.Linear(features, hidden), nn.ReLU()] if hidden else []),
        nn.Dropout(architecture.dropout),
        nn.Linear(hidden or features, architecture.embedding_size, bias=False),
        nn.BatchNorm1d(architecture.embedding_size, affine=False),
    )
