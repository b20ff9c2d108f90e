"""`manifest.json`: everything about a model that its graphs do not say."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from curvelens.models.geometry.kernels import Entry, Kernel, KernelName, Metric, Space, named_kernel
from curvelens.models.validation import Strict

FORMAT_VERSION = 3

FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
Share = Annotated[float, Field(ge=0, le=1)]


class GraphFiles(Strict):
    """One network. `reference` holds an input and what each graph gave for it at export."""

    float_graph: FileName
    int8_graph: FileName | None = None
    reference: FileName


class KernelParameters(Strict):
    curvature: PositiveFloat
    entry: Entry
    xi: PositiveFloat
    alpha: PositiveFloat


class Strangers(Strict):
    """How far apart unrelated images lie, as a normal law on the kernel's `remoteness` that fits the near tail."""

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

    The graph's odds assume that half of all cells are infected. `odds_scale` and `odds_shift` turn their logarithm
    into that for a cell in a field, where very few are, and the thresholds apply to the probability that results.
    """

    finder: GraphFiles
    encoder: GraphFiles | None = Field(None, description="Judges cells in fields, in place of the model's own encoder.")
    odds_scale: PositiveFloat
    odds_shift: float
    flag_threshold: Share
    near_miss_threshold: Share
    false_alarm_rate: Share
    near_miss_rate: Annotated[PositiveFloat, Field(le=1)]
    sensitivity: Annotated[PositiveFloat, Field(le=1)]


class DataSource(Strict):
    name: str
    credit: str = ""
    terms: str = ""


class Card(Strict):
    summary: str = ""
    limits: tuple[str, ...] = ()
    training_data: tuple[DataSource, ...] = ()


class Figure(Strict):
    """One measurement, with its 95% interval where it has one."""

    name: str
    value: float
    low: float | None = None
    high: float | None = None


class Manifest(Strict):
    format_version: int = FORMAT_VERSION
    input_size: tuple[PositiveInt, PositiveInt]
    resize: Literal["stretch"] = "stretch"
    space: Space
    kernel: KernelName
    kernel_parameters: KernelParameters | None = None
    metric: Metric
    labels: tuple[str, ...]
    encoder: GraphFiles | None = Field(description="None for a model that was trained on ready-made features.")
    backbone: Backbone | None = None
    detail_from: PositiveInt | None = Field(None, description="The embedding's first column of colour and texture.")
    attributes: Attributes | None = None
    familiarity_threshold: Share | None = None
    strangers: Strangers | None = None
    smear: SmearSettings | None = None
    card: Card = Card()
    figures: dict[str, tuple[Figure, ...]] = Field(default={}, description="Keyed by the data that they were taken on.")
    recipe: dict[str, Any] = {}
    files: dict[FileName, str] = Field(description="The SHA-256 of each file.")

    @property
    def is_uncalibrated(self) -> bool:
        """Whether it reads fields by its parent's thresholds, which fine-tuning left unchecked before format 3."""
        return self.format_version < 3 and self.smear is not None and bool(self.recipe.get("start_from"))

    def build_kernel(self) -> Kernel:
        return named_kernel(self.space, self.kernel, **dict(self.kernel_parameters or ()))
