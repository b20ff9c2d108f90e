"""The Open Inference Protocol, version 2, with its binary tensor extension."""

from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from curvelens.models.errors import ImageError, InputError
from curvelens.serving.api import tensors
from curvelens.serving.api.bodies import whole_body
from curvelens.serving.api.parameters import Serving, ready_model
from curvelens.serving.api.routing import Route, only_reads
from curvelens.serving.results import Failure

_BODY = {"requestBody": {"content": {"application/json": {"schema": {"type": "object"}}}}}

router = APIRouter(prefix="/v2", tags=["open inference protocol"], route_class=Route)


@router.get("")
async def server_metadata(request: Request) -> dict[str, Any]:
    return {"name": request.app.title, "version": request.app.version, "extensions": ["binary_tensor_data"]}


@router.get("/models/{model}")
@router.get("/models/{model}/versions/1", include_in_schema=False)
def model_metadata(model: str, service: Serving) -> dict[str, Any]:
    """In place of `pixels`, every model also takes `images`: BYTES, a file each."""
    named = service.named(model)
    return {
        "name": model,
        "versions": ["1"],
        "platform": "onnx_onnxv1",
        "inputs": [{"name": "pixels", "datatype": "UINT8", "shape": [-1, *named.manifest.input_size, 3]}],
        "outputs": [
            {"name": name, "datatype": "FP32", "shape": [-1, *shape]} for name, shape in named.output_shapes.items()
        ],
    }


@router.get("/models/{model}/ready")
@router.get("/models/{model}/versions/1/ready", include_in_schema=False)
def model_ready(model: str, service: Serving, response: Response) -> dict[str, Any]:
    """A model whose backbone has yet to be downloaded answers 400, which is the protocol's "not ready"."""
    info = service.describe(model)
    response.status_code = 200 if info.provider else 400
    return {"name": model, "ready": info.provider is not None}


@router.post("/models/{model}/infer", openapi_extra=_BODY)
@router.post("/models/{model}/versions/1/infer", include_in_schema=False)
@only_reads
async def infer(model: str, request: Request, service: Serving) -> Response:
    if request.headers.get("content-encoding", "identity") != "identity":
        raise InputError("A compressed request is not taken.")
    loaded = await ready_model(service, model)
    async with whole_body(request) as whole:
        sent = await whole.body(), request.headers.get(tensors.JSON_LENGTH), loaded.manifest.input_size
        asked, images = await run_in_threadpool(tensors.read_request, *sent)
        results = await service.scheduler.run_async(loaded.encoder.outputs, images)
    rows = [each for each in results if not isinstance(each, Failure)]
    for failure in (each for each in results if isinstance(each, Failure)):  # A tensor has no place for an error.
        raise ImageError(f"{failure.name}: {failure.error.message}", code=failure.error.code)
    outputs = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    content, headers = tensors.write_answer(model, asked, outputs)
    return Response(content, headers=headers)
