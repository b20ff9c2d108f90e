"""The typed Python client, and the types of its answers.

with Client("http://127.0.0.1:8000") as client:
    results = client.classify("malaria", ["cell.png"])
"""

from curvelens.app.client.connection import Image, RequestError
from curvelens.app.client.core import Client
from curvelens.models.errors import CurvelensError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.galleries.fields import label_key
from curvelens.serving.galleries.options import (
    NONE_OF_THESE,
    Caption,
    ClassifyOptions,
    Description,
    GallerySettings,
    ImageCaptions,
    ImageSearch,
    ItemPaging,
    LabelPaging,
    Merger,
    Query,
    VectorItem,
    VectorsToClassify,
)
from curvelens.serving.galleries.results import (
    Addition,
    Calibration,
    Candidate,
    ClassReview,
    Comparison,
    Disc,
    Doubt,
    Gallery,
    Hit,
    Hits,
    Item,
    ItemPage,
    Labelling,
    Labellings,
    LabelPage,
    Review,
    Searches,
    Spot,
    WholeItem,
)
from curvelens.serving.inference.results import Classification, Embedding, Embeddings, ModelInfo, Models, Preview
from curvelens.serving.jobs.results import Job
from curvelens.serving.malaria.labs.results import Lab
from curvelens.serving.malaria.reports import wording
from curvelens.serving.malaria.results import Cell, CellPlace, Diagnosis, FieldReading, SlideDetails, SmearOptions
from curvelens.serving.malaria.slides.results import CellAddress, KeptFailure, KeptField, Slide, SlideEntry, SlideList
from curvelens.serving.results import Failure

__all__ = [
    "NONE_OF_THESE",
    "Addition",
    "Calibration",
    "Candidate",
    "Caption",
    "Cell",
    "CellAddress",
    "CellPlace",
    "ClassReview",
    "Classification",
    "ClassifyOptions",
    "Client",
    "Comparison",
    "CurvelensError",
    "Description",
    "Diagnosis",
    "Disc",
    "Doubt",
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
    "Job",
    "KeptFailure",
    "KeptField",
    "Lab",
    "LabelPage",
    "LabelPaging",
    "Labelling",
    "Labellings",
    "Merger",
    "ModelInfo",
    "Models",
    "Preview",
    "Query",
    "RequestError",
    "Review",
    "Searches",
    "Slide",
    "SlideDetails",
    "SlideEntry",
    "SlideList",
    "SmearOptions",
    "Spot",
    "VectorItem",
    "VectorsToClassify",
    "WholeItem",
    "label_key",
    "wording",
]
