"""The responses of the gallery routes. The service, the API and the client share these types."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from curvelens.serving.galleries.options import GallerySettings
from curvelens.serving.results import Failure, Warned

Source = Literal["image", "vector", "attributes"]


class IndexStatus(BaseModel):
    """`recall` is the share of exact search's first ten hits that the index finds."""

    kind: Literal["exact", "compressed"]
    recall: float
    building: bool


class Gallery(BaseModel):
    """`id` differs for a gallery that is made again under the same name. `revision` rises with every change."""

    id: str
    name: str
    model: str
    model_hash: str
    dimensions: int
    size: int
    revision: int
    created_at: datetime
    settings: GallerySettings
    index: IndexStatus


class GalleryList(BaseModel):
    galleries: list[Gallery]


class Item(BaseModel):
    id: str
    label: str | None
    metadata: dict[str, Any]
    name: str
    source: Source


class WholeItem(Item):
    vector: list[float]


class ItemPage(BaseModel):
    """`next` is the `after` of the following page."""

    items: list[Item]
    total: int
    next: str | None


class Addition(Warned):
    """`added` is false for an item that was there already. `also_labelled` names the same image's other labels."""

    id: str
    name: str
    label: str | None
    added: bool
    also_labelled: list[str] = []


class Additions(BaseModel):
    results: list[Addition | Failure]


class FieldValues(BaseModel):
    values: list[Any]


class Affected(BaseModel):
    items: int


class LabelEntry(BaseModel):
    label: str
    size: int


class LabelPage(BaseModel):
    labels: list[LabelEntry]
    total: int


class Hit(Item):
    """`score` is the kernel's value: higher is closer."""

    score: float
    match: bool
    others: list[Hit] = []


class Spot(BaseModel):
    id: str
    label: str | None
    x: float
    y: float


class Disc(BaseModel):
    """Items placed on the unit disc. With a query at the centre, those within `match_radius` are matches."""

    spots: list[Spot]
    match_radius: float | None = None


class Hits(Warned):
    """`found` is false for "not in this gallery"."""

    name: str
    found: bool
    hits: list[Hit]
    disc: Disc | None = None


class Searches(BaseModel):
    threshold: float | None
    results: list[Hits | Failure]


class Comparison(Warned):
    score: float
    threshold: float | None
    match: bool


class Calibration(BaseModel):
    """A match threshold, and the best scores of sampled items within their own label and outside it.

    `basis` is `labels` once the gallery has enough of them, and `none` if there is no impostor distribution to use.
    """

    threshold: float | None
    basis: Literal["override", "labels", "model", "none"]
    false_match_rate: float
    labels: int
    own_scores: list[float]
    stranger_scores: list[float]


class Candidate(BaseModel):
    label: str
    score: float


class Labelling(Warned):
    """`label` is null for "none of these". `nearest` are the closest examples, whatever their class."""

    name: str
    label: str | None
    candidates: list[Candidate]
    nearest: list[Item]


class Labellings(BaseModel):
    method: Literal["prototypes", "ridge"]
    results: list[Labelling | Failure]


class ClassReview(BaseModel):
    """`accuracy` is by leave-one-out, so a class with one example has none."""

    label: str
    examples: int
    accuracy: float | None
    confused_with: dict[str, int]
    needs_more: bool


class Doubt(BaseModel):
    """An example that repeats the item `twin`, or that would be taken for the class `looks_like`."""

    id: str
    label: str
    twin: str | None = None
    looks_like: str | None = None


class Review(BaseModel):
    """A leave-one-out review. In a large gallery, it covers a sample of `reviewed` examples."""

    method: Literal["prototypes", "ridge"]
    reviewed: int
    classes: list[ClassReview]
    doubts: list[Doubt]
