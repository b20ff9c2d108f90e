import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query

from curvelens.models.images.sources import ImageSource
from curvelens.serving.api.parameters import Serving, Uploaded, ready_model
from curvelens.serving.api.routing import Route, collected, lean, only_reads
from curvelens.serving.api.uploads import images_body
from curvelens.serving.galleries.options import AttributeRows
from curvelens.serving.model import Model
from curvelens.serving.previews import SIDE, previews
from curvelens.serving.results import Classifications, Embeddings, ModelInfo, Models, Previews
from curvelens.serving.service import Service

_arriving = 0

router = APIRouter(prefix="/v1", tags=["models"], route_class=Route)


@router.get("/models")
def list_models(service: Serving) -> Models:
    return service.models()


@router.get("/models/{model}")
def describe_model(model: str, service: Serving) -> ModelInfo:
    return service.describe(model)


@router.post("/models/{model}/classify", openapi_extra=images_body())
@only_reads
@lean
async def classify(model: str, service: Serving, upload: Uploaded) -> Classifications:
    """`label` is null for a picture that is not this model's kind of image."""
    loaded = await ready_model(service, model)
    return Classifications(results=await _answers(service, loaded, loaded.classify, upload.images))


@router.post("/models/{model}/embed", openapi_extra=images_body())
@only_reads
@lean
async def embed(model: str, service: Serving, upload: Uploaded) -> Embeddings:
    """Vectors whose order under `metric` is the order of the model's own kernel."""
    loaded = await ready_model(service, model)
    results = await _answers(service, loaded, loaded.embed, upload.images)
    return Embeddings(metric=loaded.manifest.metric, results=results)


@router.post("/models/{model}/embed/attributes")
@only_reads
def embed_attributes(model: str, body: AttributeRows, service: Serving) -> Embeddings:
    """Where the photos of classes with these attributes would lie."""
    return service.embed_attributes(model, body.rows)


@router.post("/previews", openapi_extra=images_body())
@only_reads
async def preview(service: Serving, upload: Uploaded, side: Annotated[int, Query(ge=16, le=2048)] = SIDE) -> Previews:
    """Upright thumbnails, for formats that a browser cannot show."""
    return Previews(results=await collected(service.batcher.submit(partial(previews, side=side), upload.images)))


async def _answers[Result](
    service: Service, model: Model, work: Callable[[Sequence[ImageSource]], Sequence[Result]], images: list[ImageSource]
) -> list[Result]:
    """Two hand-offs between threads take a fifth of a cell's time, and buy nothing unless another core can help."""
    global _arriving
    if (alone := service.threads == 1) or service.batcher.is_idle:
        _arriving += 1
        try:
            await asyncio.sleep(0)  # Any that came in together get this far too.
        finally:
            _arriving -= 1
        if (alone or (not _arriving and service.batcher.is_idle)) and model.is_quick(images):
            return service.batcher.run_here(work, images)
    return await collected(service.batcher.submit(work, images, batch_size=model.batch_size))
