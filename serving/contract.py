"""The contract that `Service` (in this process) and `Client` (over HTTP) both satisfy.

Both give the same records and raise the same error classes. An unusable image gives a `Failure` in its place.
`name` is a gallery's name unless said otherwise. The client also takes paths and bytes, and has defaults for `options`.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import IO, Any, Protocol

from curvelens.models.images.sources import ImageSource
from curvelens.models.progress import ProgressCallback
from curvelens.serving.galleries import options, results
from curvelens.serving.inference.results import Classification, Embeddings, ModelInfo, Models, Preview
from curvelens.serving.jobs.contract import Jobs
from curvelens.serving.malaria.labs.results import Lab
from curvelens.serving.malaria.results import Decision, Diagnosis, SlideDetails, SmearOptions
from curvelens.serving.malaria.slides.results import CellAddress, Slide, SlideList
from curvelens.serving.results import Failure

type Images = Sequence[ImageSource]


class Inference(Protocol):
    """The calls that run a model and store nothing."""

    def models(self) -> Models:
        """List every model, and every bundle that cannot be used."""

    def describe(self, model: str) -> ModelInfo:
        """Return a model's card, without downloading anything."""

    def classify(self, model: str, images: Images) -> list[Classification | Failure]:
        """Give each image one of the model's own labels."""

    def embed(self, model: str, images: Images) -> Embeddings:
        """Turn each image into a vector."""

    def embed_attributes(self, model: str, rows: Sequence[Mapping[str, float]]) -> Embeddings:
        """Predict, for each row of attributes, the embedding of a class that has them."""

    def previews(self, images: Images, side: int = ...) -> list[Preview | Failure]:
        """Make an upright thumbnail of each image, as a data URL."""

    def diagnose(self, images: Images, options: SmearOptions) -> Diagnosis:
        """Read the photos of one slide, and give its verdict."""

    def close(self) -> None:
        """Release the threads and connections, as leaving a `with` block does."""


class Slides(Protocol):
    """Slides that are stored, so that people can review them."""

    def create(self, images: Images, options: SmearOptions, report: ProgressCallback = ...) -> Slide:
        """Read the photos of one slide, and store it."""

    def create_example(self) -> Slide:
        """Store a synthetic slide."""

    def get(self, slide: str) -> Slide:
        """Return a slide, with a verdict that includes the reviewer's decisions."""

    def find(self, search: str = "", *, limit: int = 100, offset: int = 0) -> SlideList:
        """List the slides whose name and patient contain each word of `search`, newest first."""

    def update(self, slide: str, details: SlideDetails) -> Slide:
        """Change the details that are set, and leave the rest."""

    def delete(self, slide: str) -> None:
        """Erase a slide, with its photos and decisions."""

    def add_fields(self, slide: str, images: Images, report: ProgressCallback = ...) -> Slide:
        """Read more photos into a slide."""

    def remove_field(self, slide: str, field: str) -> Slide:
        """Erase one photo of a slide."""

    def decide(self, slide: str, field: str, cell: int, decision: Decision | None) -> Slide:
        """Record a reviewer's decision on the cell at this index of the field, or withdraw it with `None`."""

    def decide_sheet(self, slide: str, cells: Sequence[CellAddress], decision: Decision) -> Slide:
        """Give one decision to those of these cells that have none, such as `healthy` for "none is a parasite"."""


class SlideFiles(Protocol):
    """Pictures and reports of stored slides."""

    def overlay(self, slide: str, field: str) -> bytes:
        """Return a JPEG of a field, with its cells ringed."""

    def close_up(self, slide: str, field: str, cell: int) -> bytes:
        """Return a JPEG of one cell."""

    def report(self, slide: str) -> str:
        """Return the printable report, as HTML."""

    def cell_table(self, slide: str) -> bytes:
        """Return a CSV file with a row for each cell."""

    def corrections(self) -> bytes:
        """Return a ZIP file of the cells that reviewers decided, with a folder for each class."""


class Labs(Protocol):
    """Calibrations to a lab's own slides. Here `name` is a lab's name."""

    def fit(self, name: str, slides: Sequence[str], *, replace: bool = False) -> Lab:
        """Calibrate a lab on stored slides. `replace` overwrites an earlier fit where that would be refused."""

    def all(self) -> list[Lab]:
        """List the labs, by name."""

    def remove(self, name: str) -> None:
        """Erase a lab. Slides that used it keep their figures."""


class Galleries(Protocol):
    """The calls on whole galleries."""

    def create(self, name: str, model: str = "reid") -> results.Gallery:
        """Make an empty gallery, unless there is one with this name and model already."""

    def all(self) -> results.GalleryList:
        """List the galleries, by name."""

    def get(self, name: str) -> results.Gallery:
        """Return a gallery's model, size, settings and index status."""

    def configure(self, name: str, settings: options.GallerySettings) -> results.Gallery:
        """Change the settings that are set, and leave the rest."""

    def calibration(self, name: str) -> results.Calibration:
        """Return the match threshold, and the genuine and impostor scores that it was fitted to."""

    def delete(self, name: str) -> None:
        """Erase a gallery, with its items and its jobs."""

    def reembed(self, name: str, model: str, report: ProgressCallback = ...) -> results.Gallery:
        """Embed the stored images with another model. Searches use the old model until that is complete."""

    def export_archive(self, name: str, file: IO[bytes], report: ProgressCallback = ...) -> None:
        """Write a gallery, with its images and its model, as a ZIP file."""

    def import_archive(self, name: str | None, file: IO[bytes], report: ProgressCallback = ...) -> results.Gallery:
        """Make a gallery from an archive, whole or not at all. With no `name`, it takes the archive's."""

    def finish_upkeep(self, name: str, report: ProgressCallback = ...) -> None:
        """Build the gallery's index now. The client does nothing, since a server does this in the background."""


class Items(Protocol):
    """A gallery's items: images, vectors, or classes that are described by attributes."""

    def add(self, name: str, images: Images, captions: options.ImageCaptions) -> list[results.Addition | Failure]:
        """Add images. The same image with the same label and metadata is stored only once."""

    def add_vectors(self, name: str, items: Sequence[options.VectorItem]) -> list[results.Addition]:
        """Add embeddings that the gallery's model made elsewhere."""

    def add_descriptions(self, name: str, classes: Sequence[options.Description]) -> list[results.Addition]:
        """Add zero-shot classes by their attributes. Describing a class again replaces its description."""

    def attribute_names(self, name: str) -> list[str]:
        """List the attributes that the gallery's model knows."""

    def get(self, name: str, item: str) -> results.WholeItem:
        """Return an item, with its vector."""

    def page(self, name: str, paging: options.ItemPaging) -> results.ItemPage:
        """List items in the order in which they were added."""

    def values(self, name: str, field: str) -> list[Any]:
        """List up to 1,000 distinct values of a metadata field, such as `camera`."""

    def update(self, name: str, item: str, caption: options.Caption) -> results.Item:
        """Replace an item's label, its metadata or both, whichever `caption` sets."""

    def delete(self, name: str, items: Sequence[str]) -> int:
        """Erase all of these items or, if one is unknown, none. Return their number."""

    def original(self, name: str, item: str) -> bytes:
        """Return an item's file as it was added."""

    def thumbnail(self, name: str, item: str) -> bytes:
        """Return a small JPEG of an item."""


class Labels(Protocol):
    """A gallery's labels, which name people or classes."""

    def page(self, name: str, paging: options.LabelPaging) -> results.LabelPage:
        """List labels alphabetically, each with its number of items."""

    def merge(self, name: str, merger: options.Merger) -> int:
        """Join labels into one, or rename a label. Return the number of items that changed."""

    def delete(self, name: str, label: str) -> int:
        """Erase every item that has a label, and return their number."""


class Search(Protocol):
    """Nearest-neighbour search in a gallery."""

    def by_images(self, name: str, images: Images, options: options.ImageSearch) -> results.Searches:
        """Rank the gallery's items for each image."""

    def by_query(self, name: str, query: options.Query) -> results.Searches:
        """Rank the gallery's items for each vector, or for each of its own items."""

    def compare(self, images: Images, *, model: str = "reid", gallery: str | None = None) -> results.Comparison:
        """Say whether two images show one person, by a model's threshold or by a gallery's."""

    def disc(self, name: str) -> results.Disc:
        """Project the gallery's items onto the unit disc, for plotting."""


class Classes(Protocol):
    """Few-shot classification, with a gallery's labels as the classes."""

    def classify(self, name: str, images: Images, options: options.ClassifyOptions) -> results.Labellings:
        """Give each image one of the labels, or `None` if it belongs to none of them."""

    def classify_vectors(self, name: str, query: options.VectorsToClassify) -> results.Labellings:
        """Classify embeddings as `classify` does images."""

    def review(self, name: str) -> results.Review:
        """Give each class's leave-one-out accuracy, and the examples that look mislabelled or repeated."""


class Backend(Inference, AbstractContextManager["Backend", None], Protocol):
    """A `Service` or a `Client`. Its groups of calls are properties, so that an implementation may build them late."""

    @property
    def slides(self) -> Slides: ...
    @property
    def slide_files(self) -> SlideFiles: ...
    @property
    def labs(self) -> Labs: ...
    @property
    def galleries(self) -> Galleries: ...
    @property
    def items(self) -> Items: ...
    @property
    def labels(self) -> Labels: ...
    @property
    def search(self) -> Search: ...
    @property
    def classes(self) -> Classes: ...
    @property
    def jobs(self) -> Jobs: ...
