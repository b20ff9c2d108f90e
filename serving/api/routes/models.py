from typing import Annotated

from fastapi import APIRouter, Query

from curvelens.serving.api.parameters import Serving, Uploaded, ready_model
from curvelens.serving.api.routing import Route, lean, only_reads
from curvelens.serving.api.uploads import images_body
from curvelens.serving.galleries.options import AttributeRows
from curvelens.serving.inference.previews import SIDE, preview_task
from curvelens.serving.inference.results import Classifications, Embeddings, ModelInfo, Models, Previews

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
    return Classifications(results=await service.scheduler.run_async(loaded.classifier.classify, upload.images))


@router.post("/models/{model}/embed", openapi_extra=images_body())
@only_reads
@lean
async def embed(model: str, service: Serving, upload: Uploaded) -> Embeddings:
    """Vectors whose order under `metric` is the order of the model's own kernel."""
    loaded = await ready_model(service, model)
    results = await service.scheduler.run_async(loaded.encoder.embed, upload.images)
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
    return Previews(results=await service.scheduler.run_async(preview_task(side), upload.images))
