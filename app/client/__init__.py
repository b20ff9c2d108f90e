"""The typed Python client, and the types of its answers.

with Client("http://127.0.0.1:8000") as client:
    results = client.classify("malaria", ["cell.png"])
"""

from curvelens.app.client.connection import Image, RequestError
from curvelens.app.client.core import Client
from curvelens.models.errors import CurvelensError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.reports import wording
from curvelens.serving.results import Classification, Embedding, Embeddings, Failure, ModelInfo, Models, Preview
from curvelens.serving.slides.results import KeptFailure, KeptField, Lab, Slide, SlideEntry, SlideList
from curvelens.serving.smears.results import Cell, CellPlace, Diagnosis, FieldReading, SlideDetails, SmearOptions

__all__ = [
    "Cell",
    "CellPlace",
    "Classification",
    "Client",
    "CurvelensError",
    "Diagnosis",
    "Embedding",
    "Embeddings",
    "Failure",
    "FieldReading",
    "Image",
    "ImageSource",
    "KeptFailure",
    "KeptField",
    "Lab",
    "ModelInfo",
    "Models",
    "Preview",
    "RequestError",
    "Slide",
    "SlideDetails",
    "SlideEntry",
    "SlideList",
    "SmearOptions",
    "wording",
]
