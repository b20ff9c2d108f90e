from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from curvelens.serving.api.parameters import Serving, Uploaded, ready_model
from curvelens.serving.api.routes.jobs import MAY_START_JOB, accepted, prefers_async
from curvelens.serving.api.routing import Route, only_reads
from curvelens.serving.api.uploads import images_body
from curvelens.serving.galleries.options import AttributeRows, ChosenModel
from curvelens.serving.inference.previews import SIDE, preview_task
from curvelens.serving.inference.results import Classifications, Embeddings, ModelInfo, Models, Previews
from curvelens.serving.jobs import kinds

router = APIRouter(prefix="/v1", tags=["models"], route_class=Route)


@router.get("/models")
def list_models(service: Serving) -> Models:
    return service.models()


@router.get("/models/{model}")
def describe_model(model: str, service: Serving) -> ModelInfo:
    return service.describe(model)


@router.post("/models/{model}/fetch", response_model=ModelInfo, responses=MAY_START_JOB)
def fetch_model(model: str, request: Request, service: Serving) -> ModelInfo | Response:
    """Download the model's backbone now, instead of at its first use."""
    if prefers_async(request):
        return accepted(service.jobs.fetch_model(model))
    return service.jobs.run(kinds.fetch_model, ChosenModel(model=model))


@router.post("/models/{model}/classify", openapi_extra=images_body())
@only_reads
async def classify(model: str, service: Serving, upload: Uploaded) -> Classifications:
    """`label` is null for a picture that is not this model's kind of image."""
    loaded = await ready_model(service, model)
    return Classifications(results=await service.scheduler.run_async(loaded.classifier.classify, upload.images))


@router.post("/models/{model}/embed", openapi_extra=images_body())
@only_reads
async def embed(model: str, service: Serving, upload: Uploaded) -> Embeddings:
    """Embed the images. Ranking the vectors by `metric` gives the same order as the model's own kernel."""
    loaded = await ready_model(service, model)
    results = await service.scheduler.run_async(loaded.encoder.embed, upload.images)
    return Embeddings(metric=loaded.manifest.metric, results=results)


@router.post("/models/{model}/embed/attributes")
@only_reads
def embed_attributes(model: str, body: AttributeRows, service: Serving) -> Embeddings:
    """Predict, for each row of attributes, the embedding of a class that has them."""
    return service.embed_attributes(model, body.rows)


@router.post("/previews", openapi_extra=images_body())
@only_reads
async def preview(service: Serving, upload: Uploaded, side: Annotated[int, Query(ge=16, le=2048)] = SIDE) -> Previews:
    """Make upright thumbnails, for formats that a browser cannot show."""
    return Previews(results=await service.scheduler.run_async(preview_task(side), upload.images))
