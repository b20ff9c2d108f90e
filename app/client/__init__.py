"""The typed Python client, and the types of its answers.

with Client("http://127.0.0.1:8000") as client:
    results = client.classify("malaria", ["cell.png"])
"""

from curvelens.app.client.connection import Image, RequestError
from curvelens.app.client.core import Client
from curvelens.models.errors import CurvelensError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.galleries.options import (
    Caption,
    GallerySettings,
    ImageCaptions,
    ImageSearch,
    ItemPaging,
    LabelPaging,
    Merger,
    Query,
    VectorItem,
)
from curvelens.serving.galleries.results import (
    Addition,
    Calibration,
    Comparison,
    Disc,
    Gallery,
    Hit,
    Hits,
    Item,
    ItemPage,
    LabelPage,
    Searches,
    Spot,
    WholeItem,
)
from curvelens.serving.reports import wording
from curvelens.serving.results import Classification, Embedding, Embeddings, Failure, ModelInfo, Models, Preview
from curvelens.serving.slides.results import KeptFailure, KeptField, Lab, Slide, SlideEntry, SlideList
from curvelens.serving.smears.results import Cell, CellPlace, Diagnosis, FieldReading, SlideDetails, SmearOptions

__all__ = [
    "Addition",
    "Calibration",
    "Caption",
    "Cell",
    "CellPlace",
    "Classification",
    "Client",
    "Comparison",
    "CurvelensError",
    "Diagnosis",
    "Disc",
    "Embedding",
    "Embeddings",
    "Failure",
    "FieldReading",
    "Gallery",
    "GallerySettings",
    "Hit",
    "Hits",
    "Image",
    "ImageCaptions",
    "ImageSearch",
    "ImageSource",
    "Item",
    "ItemPage",
    "ItemPaging",
    "KeptFailure",
    "KeptField",
    "Lab",
    "LabelPage",
    "LabelPaging",
    "Merger",
    "ModelInfo",
    "Models",
    "Preview",
    "Query",
    "RequestError",
    "Searches",
    "Slide",
    "SlideDetails",
    "SlideEntry",
    "SlideList",
    "SmearOptions",
    "Spot",
    "VectorItem",
    "WholeItem",
    "wording",
]
