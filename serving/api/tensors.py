"""The bodies of the Open Inference Protocol: JSON, with tensors in it or as raw bytes after it."""

import base64
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError
from pydantic_core import to_json

from curvelens.models.bundle.runtime import Outputs
from curvelens.models.errors import InputError, LimitError
from curvelens.models.images.decode import Pixels
from curvelens.models.images.limits import MAX_IMAGES_PER_REQUEST
from curvelens.models.images.sources import ImageSource
from curvelens.models.validation import describe

JSON_LENGTH = "Inference-Header-Content-Length"


class Input(BaseModel):
    """`pixels` are UINT8, N × height × width × 3. `images` are BYTES: N files, in base64 where they come as JSON."""

    name: Literal["pixels", "images"]
    shape: list[NonNegativeInt] = Field(min_length=1, max_length=4)
    datatype: Literal["UINT8", "BYTES"]
    parameters: dict[str, Any] = {}
    data: list[Any] | None = None


class WantedOutput(BaseModel):
    name: str
    parameters: dict[str, Any] = {}


class InferenceRequest(BaseModel):
    id: str | None = None
    parameters: dict[str, Any] = {}
    inputs: list[Input] = Field(min_length=1, max_length=1)
    outputs: list[WantedOutput] = []


def read_request(
    body: bytes, json_length: str | None, size: tuple[int, int]
) -> tuple[InferenceRequest, Sequence[ImageSource | Pixels]]:
    if json_length is not None and not (json_length.isascii() and json_length.isdigit() and len(json_length) < 12):
        raise InputError(f"{JSON_LENGTH} is not a number.")
    length = int(json_length or len(body))
    try:
        request = InferenceRequest.model_validate_json(body[:length])
    except ValidationError as error:
        raise InputError(f"This is no inference request. {describe(error.errors()[:3])}.") from error
    (given,), raw = request.inputs, body[length:]
    if not 0 < (count := given.shape[0]) <= MAX_IMAGES_PER_REQUEST:
        raise (LimitError if count else InputError)(f"A request holds from 1 to {MAX_IMAGES_PER_REQUEST:,} images.")
    if given.data is None and given.parameters.get("binary_data_size") != len(raw):
        raise InputError(f"The input needs `data`, or a binary_data_size of the {len(raw):,} bytes that came.")
    if given.name == "pixels":
        return request, _pixels(given, raw, size)
    return request, [ImageSource.from_bytes(file, f"image {at}") for at, file in enumerate(_files(given, raw), 1)]


def write_answer(model: str, request: InferenceRequest, outputs: Outputs) -> tuple[bytes, Mapping[str, str]]:
    """Encode the outputs that were asked for, and return the response's body and headers."""
    entries, raw = [], []
    for wanted in request.outputs or [WantedOutput(name=name) for name in outputs]:
        if (array := outputs.get(wanted.name)) is None:
            raise InputError(f"The model has no output {wanted.name!r}, only {', '.join(outputs)}.")
        entry: dict[str, Any] = {"name": wanted.name, "datatype": "FP32", "shape": array.shape}
        if wanted.parameters.get("binary_data", request.parameters.get("binary_data_output")):
            raw.append(array.astype("<f4").tobytes())
            entries.append(entry | {"parameters": {"binary_data_size": len(raw[-1])}})
        else:
            entries.append(entry | {"data": array.ravel().tolist()})
    named = {"model_name": model, "model_version": "1"} | ({"id": request.id} if request.id else {})
    head = to_json({**named, "outputs": entries})
    if not raw:
        return head, {"Content-Type": "application/json"}
    return b"".join([head, *raw]), {"Content-Type": "application/octet-stream", JSON_LENGTH: str(len(head))}


def _pixels(given: Input, raw: bytes, size: tuple[int, int]) -> list[Pixels]:
    if given.datatype != "UINT8" or given.shape[1:] != [*size, 3]:
        raise InputError(f"`pixels` must be UINT8, of shape [N, {size[0]}, {size[1]}, 3].")
    if given.data is not None:
        try:
            raw = bytes(np.ravel(given.data).tolist())
        except (ValueError, TypeError) as error:
            raise InputError("`pixels` must be whole numbers from 0 to 255.") from error
    if len(raw) != math.prod(given.shape):
        raise InputError(f"`pixels` has {len(raw):,} numbers, and its shape needs {math.prod(given.shape):,}.")
    return list(np.frombuffer(raw, np.uint8).reshape(given.shape))


def _files(given: Input, raw: bytes) -> list[bytes]:
    files, at = [], 0
    try:
        files = [base64.b64decode(text, validate=True) for text in given.data or ()]
    except (ValueError, TypeError) as error:
        raise InputError("In JSON, `images` must be a flat list of files in base64.") from error
    while given.data is None and at < len(raw) and len(files) < given.shape[0]:
        at += 4 + (length := int.from_bytes(raw[at : at + 4], "little"))
        files.append(raw[at - length : at])
    if given.datatype != "BYTES" or len(files) != math.prod(given.shape) or at != len(raw):
        raise InputError("`images` must be BYTES, of shape [N], and hold N whole files.")
    return files
