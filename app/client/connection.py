"""Requests to the API, with images streamed one at a time and failures as the project's own errors."""

import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import quote

import httpx

from curvelens.models.errors import BusyError, CurvelensError, ImageError, InputError, ServerError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.addresses import is_loopback
from curvelens.serving.results import Failure

Image = str | os.PathLike[str] | bytes | ImageSource
"""A file's path, or its content."""

_ATTEMPTS_WHEN_BUSY = 10


class RequestError(CurvelensError):
    """The server refused a request as a whole."""

    def __init__(self, message: str, *, code: str, status: int) -> None:
        super().__init__(message, code=code)
        self.status = status


class Connection:
    def __init__(self, url: str, timeout: float) -> None:
        try:
            address = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise InputError(f"{url!r} is not a URL. Give one such as http://127.0.0.1:8000.") from error
        # A proxy from the environment would carry images off the machine.
        self._http = httpx.Client(base_url=address, timeout=timeout, trust_env=not is_loopback(address.host))

    def close(self) -> None:
        self._http.close()

    def request(self, method: str, *path: object, **content: Any) -> httpx.Response:
        """`path` is what follows `/v1`, one segment at a time."""
        url = "/".join(["/v1", *(quote(str(segment), safe="") for segment in path)])
        for _ in range(_ATTEMPTS_WHEN_BUSY):
            try:
                response = self._http.request(method, url, **content)
            except httpx.TransportError as error:
                message = f"No answer from {self._http.base_url} ({error}). Is `curvelens serve` running there?"
                raise ServerError(message) from error
            if response.is_success:
                return response
            if (refusal := _refusal(response)).code != BusyError.code:
                break
            time.sleep(float(response.headers["Retry-After"]))
        raise refusal

    def upload(self, *path: object, images: Sequence[ImageSource], options: dict[str, Any] | None = None) -> Any:
        """The answer's JSON. A file that could not be read here has its own reason in `results`."""
        if not images:
            raise InputError("There are no images to send.", code="no_images")
        files = [_LazyFile(image) for image in images]
        parts = [("images", (file.source.name, cast(IO[bytes], file), "application/octet-stream")) for file in files]
        answer = self.request("POST", *path, files=parts, data=options).json()
        for result, file in zip(reversed(answer["results"]), reversed(files), strict=False):
            result["name"] = file.source.name
            if file.error:
                result |= Failure.of(file.source.name, file.error).model_dump()
        return answer


def as_sources(images: Iterable[Image] | Image) -> list[ImageSource]:
    def one(image: Image) -> ImageSource:
        if isinstance(image, ImageSource):
            return image
        return ImageSource.from_bytes(image) if isinstance(image, bytes) else ImageSource.from_path(Path(image))

    return [one(images)] if isinstance(images, str | bytes | os.PathLike | ImageSource) else list(map(one, images))


@dataclass
class _LazyFile:
    """Read only when httpx reaches it, so that a slide's photos are never all in memory, or all open."""

    source: ImageSource
    error: ImageError | None = None
    _sent: bool = False

    def read(self, _: int) -> bytes:
        """The content, then the end, and both again if the request is repeated."""
        try:
            content = b"" if self._sent else self.source.read()
        except ImageError as error:
            self.error, content = error, b""
        self._sent = bool(content)
        return content


def _refusal(response: httpx.Response) -> RequestError:
    try:
        return RequestError(**response.json()["error"], status=response.status_code)
    except (ValueError, LookupError, TypeError):
        message = f"{response.url} answered {response.status_code}, and not as curvelens does. Check the URL."
        return RequestError(message, code=ServerError.code, status=response.status_code)
