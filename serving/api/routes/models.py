import asyncio
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from typing import Annotated, TypeVar

from fastapi import APIRouter, Query
from fastapi.concurrency import run_in_threadpool

from curvelens.serving.api.bounded import BoundedRoute
from curvelens.serving.api.parameters import Serving, Uploaded
from curvelens.serving.api.uploads import images_body
from curvelens.serving.galleries.options import AttributeRows
from curvelens.serving.model import Model
from curvelens.serving.previews import SIDE, previews
from curvelens.serving.results import Classifications, Embeddings, ModelInfo, Models, Previews
from curvelens.serving.service import Service

Result = TypeVar("Result")

router = APIRouter(prefix="/v1", tags=["models"], route_class=BoundedRoute)


@router.get("/models")
def list_models(service: Serving) -> Models:
    return service.models()


@router.get("/models/{model}")
def describe_model(model: str, service: Serving) -> ModelInfo:
    return service.describe(model)


@router.post("/models/{model}/classify", openapi_extra=images_body())
async def classify(model: str, service: Serving, upload: Uploaded) -> Classifications:
    """`label` is null for a picture that is not this model's kind of image."""
    loaded = await _load(service, model)
    return Classifications(results=await _collect(service.batcher.submit(loaded.classify, upload.images)))


@router.post("/models/{model}/embed", openapi_extra=images_body())
async def embed(model: str, service: Serving, upload: Uploaded) -> Embeddings:
    """Vectors whose order under `metric` is the order of the model's own kernel."""
    loaded = await _load(service, model)
    results = await _collect(service.batcher.submit(loaded.embed, upload.images, batch_size=loaded.batch_size))
    return Embeddings(metric=loaded.manifest.metric, results=results)


@router.post("/models/{model}/embed/attributes")
def embed_attributes(model: str, body: AttributeRows, service: Serving) -> Embeddings:
    """Where the photos of classes with these attributes would lie."""
    return service.embed_attributes(model, body.rows)


@router.post("/previews", openapi_extra=images_body())
async def preview(service: Serving, upload: Uploaded, side: Annotated[int, Query(ge=16, le=2048)] = SIDE) -> Previews:
    """Upright thumbnails, for formats that a browser cannot show."""
    return Previews(results=await _collect(service.batcher.submit(partial(previews, side=side), upload.images)))


async def _load(service: Service, model: str) -> Model:
    return service.loaded(model) or await run_in_threadpool(service.model, model)


async def _collect(futures: Sequence[Future[Sequence[Result]]]) -> list[Result]:
    return [result for future in futures for result in await asyncio.wrap_future(future)]
