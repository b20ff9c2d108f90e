"""`manifest.json`: everything about a model that its graphs do not say."""

import hashlib
import json
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from curvelens.models.geometry.kernels import Entry, Kernel, KernelName, SearchMetric, Space, named_kernel
from curvelens.models.validation import Strict

FORMAT_VERSION = 3

FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
Role = Literal["encoder", "attributes", "detector", "field_screen", "field_classifier", "field_encoder"]
"""What a graph is for. A field's cells are scored by the screen and the classifier or, in older models, by an encoder.

`field_encoder` is the parent's encoder, kept for that purpose when an older model is fine-tuned.
"""

Share = Annotated[float, Field(ge=0, le=1)]


class Graph(Strict):
    """A network that has one file, and no reference answer."""

    float_graph: FileName


class GraphFiles(Graph):
    """The files of one network. `reference` holds an input, and what each graph gave for it at export."""

    int8_graph: FileName | None = None
    reference: FileName


class KernelParameters(Strict):
    curvature: PositiveFloat
    entry: Entry
    xi: PositiveFloat
    alpha: PositiveFloat


class ImpostorDistribution(Strict):
    """A normal law on the log-distance between images of different people, fitted to its near tail."""

    centre: float
    spread: PositiveFloat


class Backbone(Strict):
    """Somebody else's frozen weights, which the bundle names and does not hold."""

    repository: str = Field(pattern=r"^\w[\w.-]*/\w[\w.-]*$")
    file: FileName
    size: PositiveInt
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")


class Attributes(Strict):
    """A graph from a class's attributes to where its photos would lie.

    The biases are added to the logit of a class that the graph was trained on, and of a class that has photos.
    """

    graph: FileName
    names: tuple[str, ...]
    seen: tuple[str, ...]
    seen_bias: float
    photo_bias: float


class SmearSettings(Strict):
    """What a model needs to read whole fields.

    `odds_scale` and `odds_shift` calibrate the graphs' log odds for a field, where very few cells are infected, and
    the thresholds apply to the probability that results. Only older models have a `near_miss_rate`, to allow for dirt.
    """

    finder: GraphFiles
    odds_scale: PositiveFloat
    odds_shift: float
    flag_threshold: Share
    near_miss_threshold: Share
    false_alarm_rate: Share
    near_miss_rate: Annotated[PositiveFloat, Field(le=1)] | None = None
    sensitivity: Annotated[PositiveFloat, Field(le=1)]


class DataSource(Strict):
    name: str
    credit: str = ""
    terms: str = ""


class Card(Strict):
    summary: str = ""
    limits: tuple[str, ...] = ()
    training_data: tuple[DataSource, ...] = ()


class Metric(Strict):
    """One measurement, with its 95% interval where it has one."""

    name: str
    value: float
    low: float | None = None
    high: float | None = None


class Manifest(Strict):
    """A bundle's graphs by role, and their settings. Only one that embeds needs `space`, `kernel` and `metric`."""

    format_version: int = FORMAT_VERSION
    input_size: tuple[PositiveInt, PositiveInt]
    resize: Literal["stretch"] = "stretch"
    space: Space = "euclidean"
    kernel: KernelName = "euclidean"
    kernel_parameters: KernelParameters | None = None
    metric: SearchMetric = "l2"
    labels: tuple[str, ...] = ()
    encoder: GraphFiles | None = None
    graphs: dict[Role, GraphFiles] = Field(default={}, description="The graphs that have no key of their own.")
    backbone: Backbone | None = None
    detail_from: PositiveInt | None = Field(None, description="The embedding's first column of colour and texture.")
    attributes: Attributes | None = None
    familiarity_threshold: Share | None = None
    strangers: ImpostorDistribution | None = None
    smear: SmearSettings | None = None
    card: Card = Card()
    figures: dict[str, tuple[Metric, ...]] = Field(default={}, description="Keyed by the data that they were taken on.")
    recipe: dict[str, Any] = {}
    files: dict[FileName, str] = Field(description="The SHA-256 of each file.")

    @model_validator(mode="after")
    def _embeddings_have_a_geometry(self) -> Manifest:
        if (self.encoder or self.attributes) and (missing := {"space", "kernel", "metric"} - self.model_fields_set):
            raise ValueError(f"a model that embeds needs its {min(missing)}")
        return self

    def graph(self, role: Role) -> Graph | None:
        """Find the graph that has a role, under `graphs` or under the key that formats 1 and 2 gave it."""
        if role == "attributes" and self.attributes:
            return Graph(float_graph=self.attributes.graph)
        if role == "detector" and self.smear:
            return self.smear.finder
        return self.encoder if role == "encoder" else self.graphs.get(role)

    def identity(self) -> str:
        """Hash all that decides an answer, which leaves out the card, the figures and the recipe.

        Only keys that the file holds are hashed, so a key that a later release adds changes no stored model's hash.
        """
        ignored = {"card", "figures", "recipe", "format_version"}
        decisive = self.model_dump(exclude=ignored, exclude_unset=True, exclude_none=True)
        if self.format_version < 3:  # Their hash covered defaults too, of which this is the only one.
            decisive["resize"] = self.resize
        return hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()

    @property
    def attribute_names(self) -> tuple[str, ...]:
        return self.attributes.names if self.attributes else ()

    @property
    def is_uncalibrated(self) -> bool:
        """Whether it reads fields by its parent's thresholds, which fine-tuning left unchecked before format 3."""
        return self.format_version < 3 and self.smear is not None and bool(self.recipe.get("start_from"))

    def build_kernel(self) -> Kernel:
        return named_kernel(self.space, self.kernel, **dict(self.kernel_parameters or ()))
