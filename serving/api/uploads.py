"""Images from a request's body: repeated multipart parts named `images`, or one image as the whole body.

Starlette's own parser holds a megabyte and a file handle for each part. Here a request's images share one spool.
"""

import io
import tempfile
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

from multipart import MultipartError, MultipartSegment, PushMultipartParser, parse_options_header
from pydantic import BaseModel
from starlette.requests import Request

from curvelens.models.errors import InputError, LimitError
from curvelens.models.images.limits import MAX_IMAGES_PER_REQUEST, MAX_REQUEST_BYTES
from curvelens.models.images.sources import ImageSource
from curvelens.models.validation import checked

_IN_MEMORY_BYTES = 1_000_000
_MOST_TEXT_BYTES = 20_000_000
_MOST_TEXT_PARTS = 32


@dataclass
class Upload:
    images: list[ImageSource] = field(default_factory=list)
    text: dict[str, str] = field(default_factory=dict)

    def options[Record: BaseModel](self, kind: type[Record]) -> Record:
        return checked(kind, {name: value for name, value in self.text.items() if value})


def images_body(options: type[BaseModel] | None = None) -> dict[str, Any]:
    """Describe, for OpenAPI, the request that `read_upload` takes."""
    binary = {"type": "string", "format": "binary"}
    parts = {"type": "object", "properties": {"images": {"type": "array", "items": binary}}, "required": ["images"]}
    return {
        **(query_parameters(options) if options else {}),
        "requestBody": {"content": {"multipart/form-data": {"schema": parts}, "image/*": {"schema": binary}}},
    }


def query_parameters(options: type[BaseModel]) -> dict[str, Any]:
    """Describe a record's fields as query parameters, for OpenAPI. Objects and lists are sent as JSON text."""

    def parameter(name: str, schema: dict[str, Any]) -> dict[str, Any]:
        if {each.get("type") for each in schema.get("anyOf", [schema])} & {"object", "array"}:
            schema = {"type": "string", "description": f"JSON. {schema.get('description', '')}"}
        return {"name": name, "in": "query", "schema": schema}

    return {"parameters": [parameter(*pair) for pair in options.model_json_schema()["properties"].items()]}


async def read_upload(request: Request) -> Upload:
    """Read a request's images, and its options from the query or from text parts."""
    _check_size(int(request.headers.get("content-length", 0)))
    kind, parameters = parse_options_header(request.headers.get("content-type", ""))
    upload, spool = Upload(text=dict(request.query_params) if request.scope["query_string"] else {}), _Spool()
    if kind == "multipart/form-data":
        try:
            parts = _Parts(upload, spool, parameters.get("boundary", ""))
            if await _receive(request, parts.write):
                parts.parser.close()
        except MultipartError as error:
            raise InputError("The multipart body is cut off, or malformed.") from error
    elif await _receive(request, spool.write):
        upload.images.append(spool.source("image", start=0))
    if not upload.images:
        raise InputError("Send images as multipart parts named `images`, or one image as the body.", code="no_images")
    return upload


async def _receive(request: Request, write: Callable[[bytes], object]) -> int:
    received = 0
    async for chunk in request.stream():
        _check_size(received := received + len(chunk))
        write(chunk)
    return received


def _check_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise LimitError(f"A request holds at most {MAX_REQUEST_BYTES // 10**9} GB. Send fewer images at a time.")


class _Spool:
    """A request's image bytes, in memory or a temporary file. It outlives the request while a batch uses an image."""

    def __init__(self) -> None:
        self.size = 0
        self._file: IO[bytes] = io.BytesIO()
        self._reading = threading.Lock()

    def write(self, data: bytes | bytearray) -> None:
        self.size += self._file.write(data)
        if self.size > _IN_MEMORY_BYTES and isinstance(held := self._file, io.BytesIO):
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._file.write(held.getbuffer())

    def source(self, name: str, *, start: int) -> ImageSource:
        """Return the image that runs from `start` to the present end."""
        return ImageSource(name, self.size - start, partial(self._read, start, self.size - start))

    def _read(self, start: int, size: int) -> bytes:
        with self._reading:
            self._file.seek(start)
            return self._file.read(size)


class _Parts:
    def __init__(self, upload: Upload, spool: _Spool, boundary: str) -> None:
        self.parser = PushMultipartParser(boundary, header_charset="latin-1")
        self._upload, self._spool = upload, spool
        self._name = self._file_name = ""
        self._text = bytearray()
        self._text_bytes = 0
        self._start = 0

    def write(self, chunk: bytes) -> None:
        for event in self.parser.parse(chunk) if chunk else ():
            if isinstance(event, MultipartSegment):
                self._begin(event)
            elif event is None:
                self._end()
            elif self._name == "images":
                self._spool.write(event)
            else:
                self._add_text(event)

    def _begin(self, part: MultipartSegment) -> None:
        self._name, self._file_name = _as_utf8(part.name), _as_utf8(part.filename)
        self._text, self._start = bytearray(), self._spool.size
        if self._file_name and self._name != "images":
            raise InputError(f"Send each file in a part named `images`, not {self._name!r}.", code="no_images")

    def _add_text(self, text: bytes | bytearray) -> None:
        self._text += text
        self._text_bytes += len(text)
        if self._text_bytes > _MOST_TEXT_BYTES:
            raise LimitError(f"The part {self._name!r} is too long for an option. Name images `images`.")

    def _end(self) -> None:
        images, text = self._upload.images, self._upload.text
        if self._name == "images":
            images.append(self._spool.source(self._file_name or f"image {len(images) + 1}", start=self._start))
        else:
            text[self._name] = self._text.decode(errors="replace")
        if len(images) > MAX_IMAGES_PER_REQUEST or len(text) > _MOST_TEXT_PARTS:
            raise LimitError(
                f"A request holds at most {MAX_IMAGES_PER_REQUEST:,} images and {_MOST_TEXT_PARTS} options."
            )


def _as_utf8(header_text: str | None) -> str:
    """Decode a header as UTF-8 with replacements, so that a name in another encoding does not fail the request."""
    return (header_text or "").encode("latin-1", "replace").decode(errors="replace").replace("\0", "")
