"""HTTP requests to the API. Images are streamed one at a time, and refusals become the project's own errors."""

import json
import os
import random
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import quote

import httpx
from pydantic import BaseModel
from pydantic_core import from_json

from curvelens.models.errors import ERROR_HEADER, ERRORS, BusyError, CurvelensError, ImageError, InputError, ServerError
from curvelens.models.images.sources import ImageSource
from curvelens.models.progress import ProgressCallback
from curvelens.serving.api.addresses import is_loopback
from curvelens.serving.results import Failure, Notice

Image = str | os.PathLike[str] | bytes | ImageSource
"""A file's path, or its content."""

_ATTEMPTS_WHEN_BUSY = 30
_BYTES_AT_ONCE = 1_000_000


class RequestError(CurvelensError):
    """The server refused a request as a whole. The error also has the class that the server raised."""

    def __init__(self, message: str, *, code: str, status: int) -> None:
        super().__init__(message, code=code)
        self.status = status

    def __reduce__(self) -> tuple[Any, ...]:
        return _request_error, (type(self).__name__, self.message, self.code, self.status), vars(self)


class Connection:
    """An HTTP session with one server."""

    def __init__(self, url: str, timeout: float, key: str) -> None:
        try:
            address = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise InputError(f"{url!r} is not a URL. Give one such as http://127.0.0.1:8000.") from error
        if not (key.isascii() and key.isprintable()):
            raise InputError("A key has only letters, digits and ASCII signs.")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        # A proxy from the environment would send images that are meant for localhost to another machine.
        self._http = httpx.Client(
            base_url=address, headers=headers, timeout=timeout, trust_env=not is_loopback(address.host)
        )

    def close(self) -> None:
        self._http.close()

    def request(self, method: str, *path: object, **content: Any) -> httpx.Response:
        """Send a request to the path segments after `/v1`, and retry while the server is busy."""
        for _ in range(_ATTEMPTS_WHEN_BUSY):
            with self._reaching():
                response = self._http.request(method, _url(path), **content)
            if response.is_success:
                return response
            refusal, pause = _refusal(response), response.headers.get("Retry-After", "")
            if not (refusal.code == BusyError.code or refusal.status == httpx.codes.TOO_MANY_REQUESTS):
                break
            # Wait at least as long as asked, with jitter, so that callers do not all come back together.
            time.sleep((int(pause) if pause.isdecimal() else 1) * random.uniform(1, 1.5))
        raise refusal

    def ask[Answer: BaseModel](self, kind: type[Answer], method: str, *path: object, **content: Any) -> Answer:
        return _parsed(kind, from_json(self.request(method, *path, **content).content))

    def upload[Answer: BaseModel](
        self, kind: type[Answer], *path: object, images: Sequence[ImageSource], one_each: bool = True, **content: Any
    ) -> Answer:
        """Post images. With `one_each`, a file that cannot be read here gets that error in its place in `results`."""
        if not images:
            raise InputError("There are no images to send.", code="no_images")
        files = [_LazyFile(image) for image in images]
        parts = [("images", (file.source.name, cast(IO[bytes], file), "application/octet-stream")) for file in files]
        answer = from_json(self.request("POST", *path, files=parts, **content).content)
        if one_each:
            _name_as_sent(answer["results"], files)
        return _parsed(kind, answer)

    def download(self, *path: object, file: IO[bytes], report: ProgressCallback) -> None:
        with self._reaching(), self._http.stream("GET", _url(path), timeout=None) as response:
            if not response.is_success:
                response.read()
                raise _refusal(response)
            for chunk in response.iter_bytes():
                file.write(chunk)
                report("Downloading", response.num_bytes_downloaded, int(response.headers["Content-Length"]))

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            message = f"No answer from {self._http.base_url} ({error}). Is `curvelens serve` running there?"
            raise ServerError(message) from error


def given(options: BaseModel | None) -> dict[str, str]:
    """Encode the options that differ from their defaults, for a form or a query."""
    values = options.model_dump(mode="json", exclude_defaults=True) if options else {}
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()}


def as_sources(images: Iterable[Image] | Image) -> list[ImageSource]:
    def one(image: Image) -> ImageSource:
        if isinstance(image, ImageSource):
            return image
        return ImageSource.from_bytes(image) if isinstance(image, bytes) else ImageSource.from_path(Path(image))

    return [one(images)] if isinstance(images, str | bytes | os.PathLike | ImageSource) else list(map(one, images))


@dataclass(frozen=True)
class RewindingBody:
    """A request body that streams a file from its start, so that it can be sent again to a server that was busy."""

    file: IO[bytes]

    def __iter__(self) -> Iterator[bytes]:
        if self.file.seekable():
            self.file.seek(0)
        return iter(partial(self.file.read, _BYTES_AT_ONCE), b"")


@dataclass
class _LazyFile:
    """A file that is read only when httpx reaches it, so that a slide's photos are never all in memory."""

    source: ImageSource
    error: ImageError | None = None
    _sent: bool = False

    def read(self, _: int) -> bytes:
        """Return the whole content and then end-of-file, and start again if the request is retried."""
        try:
            content = b"" if self._sent else self.source.read()
        except ImageError as error:
            self.error, content = error, b""
        self._sent = bool(content)
        return content


def _parsed[Answer: BaseModel](kind: type[Answer], answer: Any) -> Answer:
    """Parse an answer and ignore unknown fields, which a newer server may add even to strict records."""
    return kind.model_validate(answer, extra="ignore")


def _name_as_sent(results: list[dict[str, Any]], files: Sequence[_LazyFile]) -> None:
    """Give the last results their files' local names. A slide may have earlier results, and a file one a page."""
    unnamed = list(files)
    for result in reversed(results):
        if not unnamed:
            return
        file, page = unnamed[-1], result.get("page")
        result["name"] = (file.source.on_page(page) if page else file.source).name
        if file.error:
            result |= Failure.of(file.source.name, file.error).model_dump()
        if page in (None, 1):
            unnamed.pop()


def _url(path: Sequence[object]) -> str:
    """Join path segments. An empty or all-dots segment is refused: it could delete a gallery instead of an item."""
    if strays := [segment for segment in map(str, path) if not segment.strip(".")]:
        raise InputError(f"{strays[0]!r} is neither a name nor an id.")
    return "/".join(["/v1", *(quote(str(segment), safe="") for segment in path)])


def _refusal(response: httpx.Response) -> RequestError:
    try:
        error = _parsed(Notice, response.json()["error"])
        return _request_error(response.headers.get(ERROR_HEADER, ""), error.message, error.code, response.status_code)
    except ValueError, LookupError, TypeError:
        message = f"{response.url} answered {response.status_code}, and not as curvelens does. Check the URL."
        return _request_error(ServerError.__name__, message, ServerError.code, response.status_code)


def _request_error(kind: str, message: str, code: str, status: int) -> RequestError:
    return (_subclass(kind) if kind in ERRORS else RequestError)(message, code=code, status=status)


@cache
def _subclass(kind: str) -> type[RequestError]:
    return type(kind, (RequestError, ERRORS[kind]), {})
