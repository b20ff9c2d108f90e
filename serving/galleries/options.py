"""The requests of the gallery routes. The service, the API and the client share these types."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BeforeValidator, Field, model_validator

from curvelens.models.errors import InputError
from curvelens.models.validation import Strict
from curvelens.serving.galleries.fields import AttributeRow, Filter, Fraction, Label, Metadata, Vector, from_text

NONE_OF_THESE = "(none of these)"
"""The label of counter-examples."""

MOST_HITS = 10_000  # These limits are judgements, which bound the size of a request and of its answer.
MOST_HITS_IN_ALL = 500_000
MOST_VECTORS_PER_REQUEST = 10_000


class ChosenModel(Strict):
    model: str = "reid"


class GallerySettings(Strict):
    false_match_rate: float = Field(0.05, gt=0, le=0.5, description="The chance that a search matches a stranger.")
    threshold: float | None = Field(None, description="Overrides the fitted threshold.")
    strictness: Fraction = Field(0.5, description='How readily a photo is "none of these": 0 is never.')
    method: Literal["prototypes", "ridge"] | None = Field(None, description="By default, chosen by leave-one-out.")
    expires_at: AwareDatetime | None = Field(None, description="When a server erases the gallery.")


class Caption(Strict):
    label: Label | None = None
    metadata: Metadata = {}


class ImageCaptions(Caption):
    """`label` and `metadata` apply to every image. `captions` has one for each image, which adds to them."""

    captions: Annotated[list[Caption], BeforeValidator(from_text)] = []

    def each(self, count: int) -> list[Caption]:
        if self.captions and len(self.captions) != count:
            raise InputError(f"There are {len(self.captions):,} captions for {count:,} images.")
        joined = [
            Caption(label=own.label or self.label, metadata=self.metadata | own.metadata) for own in self.captions
        ]
        return joined or [Caption(label=self.label, metadata=self.metadata)] * count


class VectorItem(Caption):
    vector: Vector


class VectorItems(Strict):
    items: list[VectorItem] = Field(min_length=1, max_length=MOST_VECTORS_PER_REQUEST)


class Description(Strict):
    """A class that is described by its attributes instead of photos."""

    label: Label
    attributes: AttributeRow


class AttributeRows(Strict):
    rows: list[AttributeRow] = Field(min_length=1, max_length=MOST_VECTORS_PER_REQUEST)


class Descriptions(Strict):
    classes: list[Description] = Field(min_length=1, max_length=MOST_VECTORS_PER_REQUEST)


class ClassifyOptions(Strict):
    candidates: int = Field(10, ge=1, le=1_000)
    nearest: int = Field(3, ge=0, le=100)
    strictness: Fraction | None = Field(None, description="For this request alone.")


class VectorsToClassify(ClassifyOptions):
    vectors: list[Vector] = Field(min_length=1, max_length=1_000)


class ItemIds(Strict):
    items: list[str] = Field(min_length=1, max_length=MOST_VECTORS_PER_REQUEST)


class Merger(Strict):
    labels: list[str] = Field(min_length=1, max_length=1_000)
    into: Label


class Paging(Strict):
    limit: int = Field(100, ge=1, le=1_000)
    offset: int = Field(0, ge=0, le=10**12)


class ItemPaging(Paging):
    after: str | None = Field(None, description="An item's id. Unlike an offset, it skips nothing as items go.")
    label: str | None = None
    filter: Filter = {}


class LabelPaging(Paging):
    search: str = ""


class SearchOptions(Strict):
    k: int = Field(10, ge=1)
    filter: Filter = {}
    combine: bool = Field(False, description="All the queries show one person, and get one answer.")
    group: bool = Field(False, description="Each hit is another label's best, with a few more under `others`.")
    disc: bool = Field(False, description="Also lay the gallery out around each query.")


class ImageSearch(SearchOptions):
    crop: Annotated[tuple[Fraction, Fraction, Fraction, Fraction], BeforeValidator(from_text)] | None = Field(
        None, description="Left, top, right and bottom, as shares of the upright image."
    )

    @model_validator(mode="after")
    def _crop_has_an_area(self) -> ImageSearch:
        if self.crop and not (self.crop[0] < self.crop[2] and self.crop[1] < self.crop[3]):
            raise ValueError("crop is [left, top, right, bottom], with left below right and top below bottom")
        return self


class Query(SearchOptions):
    """A search for vectors, or for items of the gallery. An item is left out of its own hits."""

    vectors: list[Vector] = Field([], max_length=1_000)
    items: list[str] = Field([], max_length=1_000)

    @model_validator(mode="after")
    def _asks_for_one_kind(self) -> Query:
        if bool(self.vectors) == bool(self.items):
            raise ValueError("give either vectors or items")
        return self
